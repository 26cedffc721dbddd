# With this folder in LD_LIBRARY_PATH, any program of ours runs on the simulated device.
set(simulator_folder ${PROJECT_BINARY_DIR}/simulated-cuda)
add_library(simulated_cuda SHARED
  simulator/allocation.cc simulator/copies.cc simulator/devices.cc simulator/kernels.cc
  simulator/machine.cc simulator/queues.cc simulator/streams.cc)
target_link_libraries(simulated_cuda PRIVATE Threads::Threads)
set_target_properties(simulated_cuda PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${simulator_folder})
target_include_directories(simulated_cuda PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(simulated_cuda SYSTEM PRIVATE ${LOADCOMBINE_CUDA_INCLUDE_DIR})

add_executable(cuda_tests any_gpu_test.cc conformance_test.cc filling_test.cc pinned_pool_test.cc
  ring_test.cc simulator_test.cc fixture.cc simulated_gpu_test.cc)
target_link_libraries(cuda_tests PRIVATE test_support)
target_include_directories(cuda_tests SYSTEM PRIVATE ${LOADCOMBINE_CUDA_INCLUDE_DIR})
# As a parent project might. It must not change which functions of the driver are called.
target_compile_definitions(cuda_tests PRIVATE CUDA_API_PER_THREAD_DEFAULT_STREAM)
add_dependencies(cuda_tests simulated_cuda)

add_executable(cuda_c_tests c_interface_test.cc)
target_link_libraries(cuda_c_tests PRIVATE loadcombine::c test_support)
add_dependencies(cuda_c_tests simulated_cuda)

add_test(NAME cuda.simulated COMMAND cuda_tests)
add_test(NAME cuda.simulated_c COMMAND cuda_c_tests)
set_tests_properties(cuda.simulated cuda.simulated_c PROPERTIES
  ENVIRONMENT "LD_LIBRARY_PATH=${simulator_folder};LOADCOMBINE_REQUIRE_GPU=1")
gtest_discover_tests(cuda_tests ${discovery} TEST_PREFIX cuda.real. TEST_FILTER AnyGpu*)
