# A parent project that builds its own Abseil, static and without -fPIC, and has its own settings.
cmake_minimum_required(VERSION 3.22)
project(parent CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 5)

set(ABSL_PROPAGATE_CXX_STD ON CACHE BOOL "")
add_subdirectory(${ABSEIL} abseil EXCLUDE_FROM_ALL)
set(LOADCOMBINE_BUILD_TOKENIZER ON)
add_subdirectory(${SOURCE} loadcombine)

if(DEFINED CMAKE_UNITY_BUILD OR NOT CMAKE_UNITY_BUILD_BATCH_SIZE EQUAL 5 OR CMAKE_BUILD_TYPE
   OR NOT CMAKE_CXX_STANDARD EQUAL 17 OR CMAKE_CXX_FLAGS MATCHES Wshadow)
  message(FATAL_ERROR "loadcombine changed a setting of its parent")
endif()

add_executable(list_tensors ${SOURCE}/examples/list_tensors.cc own_flags.cc)
target_link_libraries(list_tensors PRIVATE loadcombine::kernels)
set_source_files_properties(own_flags.cc PROPERTIES COMPILE_OPTIONS -Werror)

add_executable(encode_text ${SOURCE}/examples/encode_text.cc)
target_link_libraries(encode_text PRIVATE loadcombine::tokenizer)
