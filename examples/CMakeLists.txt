foreach(example list_tensors own_device)
  add_executable(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE loadcombine::kernels)
endforeach()

add_executable(encode_text encode_text.cc)
target_link_libraries(encode_text PRIVATE loadcombine::tokenizer)

add_executable(tag_text tag_text.cc)
target_link_libraries(tag_text PRIVATE loadcombine::tagger)
