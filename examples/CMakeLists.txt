# Builds inside loadcombine, or on its own against an installed one.
if(NOT TARGET loadcombine::kernels)
  cmake_minimum_required(VERSION 3.22)
  project(examples CXX)
  find_package(loadcombine REQUIRED)
endif()

foreach(example list_tensors load_encrypted own_device)
  add_executable(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE loadcombine::kernels)
endforeach()

add_executable(encode_text encode_text.cc)
target_link_libraries(encode_text PRIVATE loadcombine::tokenizer)

add_executable(weights_and_ids weights_and_ids.cc)
target_link_libraries(weights_and_ids PRIVATE loadcombine::kernels loadcombine::tokenizer)

add_executable(tag_text tag_text.cc)
target_link_libraries(tag_text PRIVATE loadcombine::tagger)
