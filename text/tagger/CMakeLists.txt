loadcombine_add_library(tagger
  FOLDERS . export product
  EXCEPT product/avx2.cc product/avx512.cc
  PUBLIC loadcombine::convert
  PRIVATE loadcombine::text absl::function_ref)

# The tiles stay in registers only if they are optimised, in any kind of build.
set(tile_options -O2 -ffp-contract=fast)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(loadcombine_tagger PRIVATE product/avx2.cc product/avx512.cc)
  set_source_files_properties(product/avx2.cc PROPERTIES COMPILE_OPTIONS "${tile_options};-mavx2;-mfma")
  set_source_files_properties(product/avx512.cc PROPERTIES COMPILE_OPTIONS "${tile_options};-mavx512f;-mfma")
endif()
