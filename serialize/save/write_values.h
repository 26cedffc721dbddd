// Save without its check of the path.
#pragma once

#include "loadcombine/serialize/save.h"

namespace loadcombine {

// For callers that have made that check, and for the kernels, which write wherever Paddle's do.
absl::Status WriteValues(std::span<const ValueRef> values, const std::filesystem::path& path,
                         const SaveOptions& options);

}  // namespace loadcombine
