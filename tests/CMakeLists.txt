find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

add_executable(unit_tests
  core/arena_test.cc core/cast_test.cc core/tensor_test.cc core/threads_test.cc
  kernels/c_api_test.cc kernels/damage_test.cc kernels/device_test.cc kernels/load_test.cc kernels/registry_test.cc
  kernels/round_trip_test.cc kernels/save_test.cc
  serialize/load_test.cc serialize/model_test.cc serialize/program_test.cc
  support/support.cc vocab/vocab_test.cc)
target_include_directories(unit_tests PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(unit_tests PRIVATE
  loadcombine::c loadcombine::kernels GTest::gmock GTest::gtest_main)
# The library is what needs optimising; the tests need to compile quickly.
target_compile_options(unit_tests PRIVATE -O0)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST)

# Programs that the Python tests drive.
add_executable(kernel_driver differential/kernel_driver.cc)
target_link_libraries(kernel_driver PRIVATE loadcombine::kernels)

add_executable(cast_range tools/cast_range.cc)
target_include_directories(cast_range PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(cast_range PRIVATE loadcombine::core)
