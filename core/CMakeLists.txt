loadcombine_add_library(core
  SOURCES arena.cc cast.cc cpu_context.cc cpu_count.cc dense_tensor.cc dtype.cc half_variants.cc
          page_policy.cc parallel.cc shape.cc
  PUBLIC absl::cord absl::inlined_vector absl::status absl::statusor absl::strings Eigen3::Eigen
  PRIVATE absl::function_ref Threads::Threads)
