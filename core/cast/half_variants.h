// float32 to float16, once for each instruction set. This file and its source need only Eigen, so
// that they cross-compile on their own.
#pragma once

#include <cstddef>

#include "core/cpu_dispatch.h"

namespace loadcombine {

// Converts `count` elements. Neither pointer need be aligned, and the ranges must not overlap.
using CastFunction = void (*)(const std::byte* from, std::byte* to, std::size_t count);

// "avx512", "f16c", "neon" and "portable". LOADCOMBINE_CAST forces one; it is read on first use.
const CpuDispatch<CastFunction>& HalfVariants();

}  // namespace loadcombine
