// A checkpoint in several files, and the JSON index that lists them.
#pragma once

#include "convert/formats/formats.h"
#include "convert/open/checkpoint.h"

namespace loadcombine {

// The tensors that the index lists, in the order of the shards' names. Errors name the file.
absl::StatusOr<Checkpoint> ReadShards(const std::shared_ptr<ByteSource>& index,
                                      const Neighbourhood& beside, const OpenOptions& options);

}  // namespace loadcombine
