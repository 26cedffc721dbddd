include(GoogleTest)
add_compile_definitions(LOADCOMBINE_GOLDEN="${CMAKE_CURRENT_SOURCE_DIR}/golden")

add_library(test_support STATIC support/support.cc)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC loadcombine::testing GTest::gmock GTest::gtest_main)
# Tests are not optimised, so that they compile quickly.
target_compile_options(test_support PUBLIC -O0)
if(LOADCOMBINE_SANITIZE)
  target_compile_definitions(test_support PUBLIC LOADCOMBINE_SANITIZED)
endif()

add_library(test_archives STATIC support/archives.cc)
target_include_directories(test_archives PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(test_archives PUBLIC loadcombine::convert PRIVATE LibArchive::LibArchive)

if(WIN32)
  add_subdirectory(windows)
  return()
endif()

file(GLOB unit_test_sources CONFIGURE_DEPENDS core/*_test.cc vocab/*_test.cc serialize/*_test.cc
  kernels/*_test.cc convert/*_test.cc tokenizer/*_test.cc testing/*_test.cc)
add_executable(unit_tests ${unit_test_sources})
target_link_libraries(unit_tests PRIVATE loadcombine::c loadcombine::tagger loadcombine::text
  loadcombine::tokenizer test_archives test_support ZLIB::ZLIB)
# A sanitized program on a busy machine can need more than the default 5 seconds to list its tests.
set(discovery DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120)
gtest_discover_tests(unit_tests ${discovery} TEST_FILTER -*Conformance/*)
# There are many, and each takes less time than a process does to start.
add_test(NAME conformance COMMAND unit_tests --gtest_filter=*Conformance/*)

add_executable(concurrency_tests concurrency/concurrency_test.cc)
target_link_libraries(concurrency_tests PRIVATE test_support)
gtest_discover_tests(concurrency_tests ${discovery})

add_subdirectory(device)
add_subdirectory(faults)
add_subdirectory(opencl)
add_subdirectory(release)
if(LOADCOMBINE_SANITIZE MATCHES fuzzer)
  add_subdirectory(fuzz)
endif()

if(LOADCOMBINE_HAS_CUDA)
  add_subdirectory(cuda)
else()
  add_test(NAME cuda.not_built COMMAND ${CMAKE_COMMAND} -E echo "built without CUDA")
  set_tests_properties(cuda.not_built PROPERTIES SKIP_REGULAR_EXPRESSION without)
endif()

# Programs that the Python tests drive.
add_executable(kernel_driver differential/kernel_driver.cc)
target_link_libraries(kernel_driver PRIVATE loadcombine::kernels)

add_executable(cast_range tools/cast_range.cc)
target_include_directories(cast_range PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(cast_range PRIVATE loadcombine::core)

# Compiles what a build without unity would otherwise never see alone: the fuzz targets, and each
# header that has no source file of the same name to include it first.
if(NOT CMAKE_UNITY_BUILD)
  set(patterns core vocab serialize kernels/include testing convert text frontend cli)
  list(TRANSFORM patterns REPLACE ".+" "${PROJECT_SOURCE_DIR}/\\0/*.h")
  file(GLOB_RECURSE headers RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS ${patterns})
  list(FILTER headers EXCLUDE REGEX "^core/cuda/")
  file(GLOB sources CONFIGURE_DEPENDS fuzz/*.cc)
  foreach(header IN LISTS headers)
    string(REGEX REPLACE "h$" cc source ${header})
    if(NOT EXISTS ${PROJECT_SOURCE_DIR}/${source})
      file(CONFIGURE OUTPUT headers/${source} CONTENT "#include \"${header}\"\n")
      list(APPEND sources ${CMAKE_CURRENT_BINARY_DIR}/headers/${source})
    endif()
  endforeach()

  add_library(compile_alone OBJECT EXCLUDE_FROM_ALL ${sources})
  target_include_directories(compile_alone PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(compile_alone SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
  target_link_libraries(compile_alone PRIVATE
    loadcombine::testing loadcombine::tagger loadcombine::tokenizer)
endif()
