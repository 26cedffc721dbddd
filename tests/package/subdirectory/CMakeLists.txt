# A parent project that adds loadcombine as a subfolder, and uses only the kernels.
cmake_minimum_required(VERSION 3.22)
project(subdirectory CXX)
add_subdirectory(${SOURCE} loadcombine EXCLUDE_FROM_ALL)
add_executable(list_tensors ${SOURCE}/examples/list_tensors.cc)
target_link_libraries(list_tensors PRIVATE loadcombine::kernels)
target_link_options(list_tensors PRIVATE LINKER:--no-as-needed) # So that ldd shows all it asks for.
