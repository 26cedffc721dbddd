foreach(example list_tensors own_device)
  add_executable(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE loadcombine::kernels)
endforeach()
