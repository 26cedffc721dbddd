// A checkpoint in several files, and the JSON index that lists them.
#pragma once

#include "convert/formats/format.h"

namespace loadcombine {

inline constexpr const char* kShardIndexSuffix = ".index.json";

absl::StatusOr<bool> IsShardIndex(const InputFile& file);

// The names of the shards just before and after one like "model-00002-of-00004.safetensors". None
// for another name, or for a set of one.
std::vector<std::string> NeighbouringShards(const std::string& name);

// All the tensors that the shards hold, in the order of the shards' names.
absl::StatusOr<Checkpoint> ReadShards(const InputFile& file, const OpenOptions& options);

}  // namespace loadcombine
