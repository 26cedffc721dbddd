if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  set(default_platform linux)
else()
  set(default_platform posix)
endif()
set(LOADCOMBINE_PLATFORM ${default_platform} CACHE STRING "The system back end: linux or posix")
set(LOADCOMBINE_IO_URING AUTO CACHE STRING "Use liburing: ON, OFF, or AUTO if it is found")
if(NOT LOADCOMBINE_PLATFORM MATCHES "^(linux|posix)$")
  message(FATAL_ERROR "LOADCOMBINE_PLATFORM must be linux or posix")
endif()

loadcombine_add_library(core
  FOLDERS . cast memory platform/unix platform/${LOADCOMBINE_PLATFORM} plugin
  EXCEPT checksum_avx2.cc platform/linux/io_uring.cc platform/unix/io_uring_absent.cc
  PUBLIC absl::cord absl::inlined_vector absl::status absl::statusor absl::strings Eigen3::Eigen
  PRIVATE absl::function_ref Threads::Threads ${CMAKE_DL_LIBS})

set(has_liburing FALSE)
if(LOADCOMBINE_IO_URING AND LOADCOMBINE_PLATFORM STREQUAL "linux")
  pkg_check_modules(liburing IMPORTED_TARGET liburing)
  set(has_liburing ${liburing_FOUND})
endif()
if(has_liburing)
  target_sources(loadcombine_core PRIVATE platform/linux/io_uring.cc)
  target_link_libraries(loadcombine_core PRIVATE PkgConfig::liburing)
  set(find_liburing "loadcombine_find_module(liburing REQUIRED liburing)")
elseif(LOADCOMBINE_IO_URING AND NOT LOADCOMBINE_IO_URING STREQUAL "AUTO")
  message(FATAL_ERROR "LOADCOMBINE_IO_URING=ON needs liburing and LOADCOMBINE_PLATFORM=linux")
else()
  target_sources(loadcombine_core PRIVATE platform/unix/io_uring_absent.cc)
  set(find_liburing "# Built without liburing.")
endif()
if(LOADCOMBINE_INSTALL)  # The installed Dependencies.cmake includes this.
  file(CONFIGURE OUTPUT Platform.cmake CONTENT "${find_liburing}\n")
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/Platform.cmake
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/loadcombine)
endif()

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
