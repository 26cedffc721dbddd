// The process's limit on open files.
#pragma once

#include <cstdint>

namespace loadcombine {

// The soft limit as it is now, or 0 if it is not known.
std::uint64_t DescriptorLimit();

}  // namespace loadcombine
