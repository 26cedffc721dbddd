// What every way of saving does with the caller's values.
#pragma once

#include "loadcombine/serialize/save.h"

namespace loadcombine {

// Fails unless the options name all of the values or none.
absl::Status CheckNameCount(std::size_t values, const SaveOptions& options);

// Fails unless the tensor has a value, on the host or where `device` can fetch it.
absl::Status CheckCanFetch(const DenseTensor& tensor, const Device& device);

// Copies to the start of `staging`, which must be large enough. No copy is in flight afterwards,
// even if it fails.
absl::Status FetchToHost(const Device& device, std::span<const std::byte> on_device,
                         Buffer& staging);

}  // namespace loadcombine
