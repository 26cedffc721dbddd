// A checkpoint in several files, and the JSON index that lists them.
#pragma once

#include "convert/formats/format.h"

namespace loadcombine {

inline constexpr const char* kShardIndexSuffix = ".index.json";

absl::StatusOr<bool> IsShardIndex(const InputFile& file);

// All the tensors that the shards hold, in the order of the shards' names.
absl::StatusOr<Checkpoint> ReadShards(const InputFile& file, const OpenOptions& options);

}  // namespace loadcombine
