// Compares files' hashes with the expected ones, and reports the result.
#pragma once

#include <span>

#include "convert/verify/checked_files.h"

namespace loadcombine {

// The files have been hashed to their ends. DataLoss for those that are damaged.
absl::StatusOr<HashReport> CompareHashes(std::span<const CheckedFile> files);

// `failure` is that of opening or reading the model. The result adds what the hashes show.
absl::Status ExplainByHashes(const absl::Status& failure, std::span<const CheckedFile> files);

}  // namespace loadcombine
