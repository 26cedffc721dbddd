enable_language(C)
set(release ${CMAKE_CURRENT_SOURCE_DIR}/8bf92d9)

# The old header comes first in the search path, so these have an old binary's struct layouts.
add_executable(release_c_program c_program.c)
add_executable(release_list_names ${release}/examples/list_names.c)
foreach(target release_c_program release_list_names)
  target_include_directories(${target} BEFORE PRIVATE ${release}/include)
  target_link_libraries(${target} PRIVATE loadcombine::c)
  # Only the C++ driver links the sanitizers' C++ runtime, which the library needs.
  set_target_properties(${target} PROPERTIES C_STANDARD 99 LINKER_LANGUAGE CXX UNITY_BUILD OFF)
endforeach()
add_test(NAME release.c_program COMMAND release_c_program)

foreach(example encode_text list_tensors load_encrypted own_device tag_text weights_and_ids)
  add_executable(release_${example} ${release}/examples/${example}.cc)
  target_link_libraries(release_${example} PRIVATE
    loadcombine::kernels loadcombine::tagger loadcombine::tokenizer)
  target_compile_options(release_${example} PRIVATE -O0)
endforeach()
