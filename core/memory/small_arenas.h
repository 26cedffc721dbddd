// Memory for arenas that are too small for a mapping of huge pages.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>

#include "loadcombine/core/buffer.h"

namespace loadcombine {

// A stream has an arena for each record. One this small is not worth a page of padding.
inline constexpr std::size_t kMinPagedBytes = 256 << 10;

// Starts on a page, unless it is under kMinPagedBytes. Thread-safe.
//
// The heap is fastest, since it has warm pages to give. But it returns memory only from its top, so
// one kept tensor could pin the thousands that were read before it. It is therefore used only
// while the process holds under 16 MiB from it, or in place of arenas that were just freed. The
// rest comes from mappings of 2 MiB, which consecutive arenas share, and which go back to the
// system with their last.
absl::StatusOr<Buffer> AllocateSmallArena(std::size_t bytes);

}  // namespace loadcombine
