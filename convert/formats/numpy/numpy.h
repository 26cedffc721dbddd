// NumPy's files. An .npy is a header and an array's elements, and an .npz is a zip of those.
#pragma once

#include "convert/formats/format.h"

namespace loadcombine {

absl::StatusOr<bool> IsNumpyFile(const InputFile& file);

// The format is "npy" or "npz". The arrays of an .npy have no names.
absl::StatusOr<Checkpoint> ReadNumpy(const InputFile& file, const OpenOptions& options);

}  // namespace loadcombine
