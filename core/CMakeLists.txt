loadcombine_add_library(core
  FOLDERS . cast memory platform platform/unix platform/linux
  EXCEPT checksum_avx2.cc
  PUBLIC absl::cord absl::inlined_vector absl::status absl::statusor absl::strings Eigen3::Eigen
  PRIVATE absl::function_ref PkgConfig::liburing Threads::Threads ${CMAKE_DL_LIBS})

find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
target_include_directories(loadcombine_core SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(loadcombine_core PRIVATE checksum_avx2.cc)
  set_source_files_properties(checksum_avx2.cc PROPERTIES COMPILE_OPTIONS -mavx2)
endif()

if(LOADCOMBINE_HAS_CUDA)
  target_sources(loadcombine_core PRIVATE
    cuda/context.cc cuda/device_cast.cc cuda/driver.cc cuda/gpu.cc cuda/pinned_pool.cc)
  target_include_directories(loadcombine_core SYSTEM PRIVATE ${LOADCOMBINE_CUDA_INCLUDE_DIR})
  loadcombine_embed_kernel(loadcombine_core cuda/cast_kernel.cu)
else()
  target_sources(loadcombine_core PRIVATE cuda/absent.cc)
endif()
