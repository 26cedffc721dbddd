# What only the build needs, and the installed package does not. It follows Dependencies.cmake.

# Finds the folder of a header-only library.
macro(loadcombine_find_header name variable header)
  find_path(${variable} ${header})
  if(NOT ${variable})
    list(APPEND loadcombine_missing ${name})
  endif()
endmacro()

loadcombine_find_header(xxhash XXHASH_INCLUDE_DIR xxhash.h)
loadcombine_find_header(protozero PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp)
loadcombine_find_package(nlohmann_json::nlohmann_json nlohmann_json 3.10 CONFIG
                         ${loadcombine_CONVERT_needs})
if(LOADCOMBINE_BUILD_CLI)
  loadcombine_find_package(CLI11::CLI11 CLI11 CONFIG REQUIRED)
endif()
if(LOADCOMBINE_BUILD_TESTS)
  loadcombine_find_package(GTest::gmock GTest CONFIG REQUIRED)
endif()
if(LOADCOMBINE_BUILD_BENCHMARKS)
  loadcombine_find_package(benchmark::benchmark_main benchmark CONFIG REQUIRED)
endif()

# scikit-build-core names the folder even if the headers are not installed.
if(SKBUILD AND Python_INCLUDE_DIR AND NOT EXISTS "${Python_INCLUDE_DIR}/Python.h")
  list(APPEND loadcombine_missing Python)
endif()
