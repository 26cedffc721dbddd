# Builds inside loadcombine, or on its own against an installed one.
if(NOT TARGET loadcombine::kernels)
  cmake_minimum_required(VERSION 3.22)
  project(examples CXX)
  find_package(loadcombine REQUIRED)
endif()

foreach(example list_tensors load_encrypted own_device stream_and_fill)
  add_executable(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE loadcombine::kernels)
endforeach()

enable_language(C)
add_executable(fill_tensor fill_tensor.c)
target_link_libraries(fill_tensor PRIVATE loadcombine::c)
# Only the C++ driver links the sanitizers' C++ runtime, which a sanitized library needs.
set_target_properties(fill_tensor PROPERTIES C_STANDARD 99 LINKER_LANGUAGE CXX UNITY_BUILD OFF)

add_executable(encode_text encode_text.cc)
target_link_libraries(encode_text PRIVATE loadcombine::tokenizer)

add_executable(weights_and_ids weights_and_ids.cc)
target_link_libraries(weights_and_ids PRIVATE loadcombine::kernels loadcombine::tokenizer)

add_executable(tag_text tag_text.cc)
target_link_libraries(tag_text PRIVATE loadcombine::tagger)
