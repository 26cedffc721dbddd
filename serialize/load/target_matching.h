// Pairs a model's records with the caller's tensors, and finds those that share memory.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "loadcombine/serialize/load_into.h"
#include "serialize/load/strided_layout.h"

namespace loadcombine {

struct Assignment {
  Record record;
  const TargetTensor* target;
  StridedLayout layout;
  // Targets that may share memory are written in different passes, the lower one first.
  std::size_t pass = 0;
};

struct Matching {
  // In file order, without those that a later target would wholly overwrite.
  std::vector<Assignment> assignments;
  std::vector<std::string> missing;
  std::vector<std::string> unexpected;
};

// Checks the targets, the kinds and the shapes, and if `strict` the names. Reads nothing.
absl::StatusOr<Matching> MatchTargets(std::vector<Record> records,
                                      std::span<const TargetTensor> targets, bool strict);

}  // namespace loadcombine
