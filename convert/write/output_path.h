// Which file `convert IN OUT` writes.
#pragma once

#include "loadcombine/serialize/model.h"

namespace loadcombine {

struct OutputPath {
  std::filesystem::path path;
  bool is_the_input = false;
  bool is_stream = false;
};

// OUT may name the same model as IN, by its folder say, which means its parameter file.
absl::StatusOr<OutputPath> ResolveOutput(const std::filesystem::path& in,
                                         const std::filesystem::path& out);

}  // namespace loadcombine
