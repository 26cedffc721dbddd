add_library(bench_workloads STATIC workloads.cc)
target_include_directories(bench_workloads PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(bench_workloads SYSTEM PUBLIC ${XXHASH_INCLUDE_DIR})
target_link_libraries(bench_workloads PUBLIC loadcombine::kernels)

add_executable(loadcombine_bench cast_bench.cc kernel_bench.cc staging_bench.cc)
target_link_libraries(loadcombine_bench PRIVATE bench_workloads benchmark::benchmark_main)

add_executable(make_model make_model.cc)
target_link_libraries(make_model PRIVATE bench_workloads)

add_executable(bench_worker worker.cc)
target_link_libraries(bench_worker PRIVATE bench_workloads loadcombine::convert)

add_executable(bench_limits limits.cc ../cli/bench/plain_read.cc)
target_link_libraries(bench_limits PRIVATE bench_workloads)

add_executable(gpu_bench gpu/expected.cc gpu/loads.cc gpu/main.cc gpu/parts.cc gpu/support.cc)
target_link_libraries(gpu_bench PRIVATE bench_workloads loadcombine::convert absl::str_format)
