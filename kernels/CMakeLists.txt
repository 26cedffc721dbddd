loadcombine_add_library(kernels
  SOURCES load_combine.cc registry.cc save_combine.cc
  PUBLIC loadcombine::serialize)
