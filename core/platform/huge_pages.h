// Host memory that huge pages can back.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>

#include "loadcombine/core/buffer.h"

namespace loadcombine {

inline constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

// A mapping of its own that starts on a huge page; a partial last one stays in small pages. No page
// is touched yet.
absl::StatusOr<Buffer> MapHugePages(std::size_t bytes);

// For a buffer that reads fill again and again. A disk writes much faster to one huge page than to
// scattered small ones.
absl::StatusOr<Buffer> AllocateForReads(std::size_t bytes);

}  // namespace loadcombine
