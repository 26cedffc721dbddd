cmake_minimum_required(VERSION 3.22)

include(cmake/Missing.cmake)
loadcombine_require_compiler()

file(STRINGS core/include/loadcombine/core/version.h version_line REGEX "kVersion")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(loadcombine VERSION ${version} LANGUAGES CXX
  DESCRIPTION "A fast, strict loader for PaddlePaddle's combined parameter files")

# A parent project gets only the kernels, unless it asks for more.
option(LOADCOMBINE_BUILD_ALL "The default of the other LOADCOMBINE_BUILD options"
       ${PROJECT_IS_TOP_LEVEL})
option(LOADCOMBINE_BUILD_CONVERT "Build loadcombine::convert and loadcombine::tagger"
       ${LOADCOMBINE_BUILD_ALL})
option(LOADCOMBINE_BUILD_TOKENIZER "Build loadcombine::tokenizer" ${LOADCOMBINE_BUILD_ALL})
option(LOADCOMBINE_BUILD_CLI "Build the loadcombine command" ${LOADCOMBINE_BUILD_ALL})
option(LOADCOMBINE_BUILD_TESTS "Build the tests and examples" ${LOADCOMBINE_BUILD_ALL})
option(LOADCOMBINE_BUILD_BENCHMARKS "Build the benchmarks" ${LOADCOMBINE_BUILD_ALL})
option(LOADCOMBINE_INSTALL "Install the libraries, headers and package files"
       ${PROJECT_IS_TOP_LEVEL})
option(LOADCOMBINE_UNITY_BUILD "Compile the sources of each target as one unit" ON)
set(LOADCOMBINE_SANITIZE "" CACHE STRING "A value for -fsanitize, such as address,undefined")

if(LOADCOMBINE_BUILD_CLI OR LOADCOMBINE_BUILD_TESTS)
  set(LOADCOMBINE_BUILD_TOKENIZER ON)
endif()
if(LOADCOMBINE_BUILD_TOKENIZER OR LOADCOMBINE_BUILD_BENCHMARKS)
  set(LOADCOMBINE_BUILD_CONVERT ON)
endif()

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  # The static libcrypto adds 50 KB. The shared one adds 5 MB to the wheel, and slows every start.
  find_library(OPENSSL_CRYPTO_LIBRARY NAMES libcrypto.a crypto NAMES_PER_DIR)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Headers take most of the compile time, and a unity build parses them once for each target.
# CMAKE_UNITY_BUILD=OFF, from the command line or a parent project, also turns it off.
if(NOT DEFINED CMAKE_UNITY_BUILD OR CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ${LOADCOMBINE_UNITY_BUILD})
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# These apply to this folder and those below it, never to a parent project. Missing initialisers
# are allowed because callers set only some fields of an options struct.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(LOADCOMBINE_SANITIZE)
  add_compile_options(-fsanitize=${LOADCOMBINE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${LOADCOMBINE_SANITIZE})
endif()

if(WIN32)
  include(cmake/Windows.cmake)
endif()

include(GNUInstallDirs)
include(cmake/Cuda.cmake)
include(cmake/Dependencies.cmake)
include(cmake/BuildDependencies.cmake)
loadcombine_stop_if_missing(${loadcombine_missing})
include(cmake/Library.cmake)

add_subdirectory(core)
add_subdirectory(vocab)
add_subdirectory(serialize)
add_subdirectory(kernels)
add_subdirectory(testing)
loadcombine_exclude_unlinkable(loadcombine_c loadcombine_onnxruntime)
if(LOADCOMBINE_BUILD_CONVERT)
  add_subdirectory(convert)
  add_subdirectory(text)
endif()
if(LOADCOMBINE_BUILD_TOKENIZER)
  add_subdirectory(frontend)
endif()
if(LOADCOMBINE_BUILD_CLI)
  add_subdirectory(cli)
endif()
if(LOADCOMBINE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
if(LOADCOMBINE_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()

if(SKBUILD)
  add_subdirectory(python)
elseif(LOADCOMBINE_INSTALL)
  include(cmake/Install.cmake)
endif()
