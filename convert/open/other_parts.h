// Detects, by its name and the files beside it, that a checkpoint is a part of a larger one.
#pragma once

#include "convert/formats/format.h"

namespace loadcombine {

// Adds the other shards of its numbered set, and what other ranks saved, to `omitted`.
absl::Status OmitOtherParts(const InputFile& file, std::vector<Omission>& omitted);

}  // namespace loadcombine
