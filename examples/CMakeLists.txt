# Builds inside loadcombine, or on its own against an installed one.
if(NOT TARGET loadcombine::kernels)
  cmake_minimum_required(VERSION 3.22)
  project(examples CXX)
  find_package(loadcombine REQUIRED)
endif()

foreach(example call_kernels engine_op list_tensors load_encrypted own_device stream_and_fill
                time_load)
  add_executable(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE loadcombine::kernels)
endforeach()

enable_language(C)
add_executable(fill_tensor fill_tensor.c)
add_executable(own_device_c own_device.c)
target_compile_options(own_device_c PRIVATE -Wno-unused-parameter)
foreach(example fill_tensor own_device_c)
  target_link_libraries(${example} PRIVATE loadcombine::c)
  # Only the C++ driver links the sanitizers' C++ runtime, which a sanitized library needs.
  set_target_properties(${example} PROPERTIES C_STANDARD 99 LINKER_LANGUAGE CXX UNITY_BUILD OFF)
endforeach()

find_package(OpenCL 2.0 QUIET)
if(OpenCL_FOUND)
  add_subdirectory(opencl)
endif()

add_executable(encode_text encode_text.cc)
target_link_libraries(encode_text PRIVATE loadcombine::tokenizer)

add_executable(weights_and_ids weights_and_ids.cc)
target_link_libraries(weights_and_ids PRIVATE loadcombine::kernels loadcombine::tokenizer)

add_executable(tag_text tag_text.cc)
target_link_libraries(tag_text PRIVATE loadcombine::tagger)

# Only against an installed loadcombine, since its own tests run the same suites.
if(PROJECT_NAME STREQUAL "examples")
  find_package(GTest CONFIG)
  if(GTest_FOUND)
    add_executable(round_trip_test round_trip_test.cc)
    target_link_libraries(round_trip_test PRIVATE loadcombine::testing GTest::gtest_main)
  endif()
endif()
