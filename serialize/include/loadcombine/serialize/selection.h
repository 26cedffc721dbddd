// Choosing part of a model: records by name, and each rank's shard of a tensor.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "loadcombine/serialize/record.h"

namespace loadcombine {

// A pattern matches a record if it equals the record's KeyOf, or matches that as a shell glob with
// *, ? and [...]. A pattern that matches no record is NotFound, since it is probably a mistake.

struct ShardRule {
  std::string pattern;
  // A negative axis counts from the last. With none, every rank gets the whole record.
  std::optional<int> axis;
};

// Tensors are cut as by numpy.array_split: where the axis does not divide, the first ranks get one
// more. The first rule that matches applies, and a record that none matches is loaded whole.
struct Sharding {
  int rank = 0;
  int ranks = 1;
  std::vector<ShardRule> rules;
};

struct Selection {
  // Only the records that match one of these. By default, all.
  std::optional<std::vector<std::string>> only;
  Sharding sharding;
};

// The selected records, in the same order and cut to the rank's shards. Reads nothing, and is
// thread-safe.
absl::StatusOr<std::vector<Record>> Select(std::vector<Record> records, const Selection& selection);

}  // namespace loadcombine
