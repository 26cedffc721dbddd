// A checkpoint in several files, and the JSON index that lists them.
#pragma once

#include "convert/checkpoint/checkpoint.h"
#include "convert/checkpoint/formats.h"

namespace loadcombine {

// The tensors that the index lists, in the order of the shards' names. Errors name the file.
absl::StatusOr<Checkpoint> ReadShards(const std::shared_ptr<ByteSource>& index,
                                      const Neighbourhood& beside, const OpenOptions& options);

}  // namespace loadcombine
