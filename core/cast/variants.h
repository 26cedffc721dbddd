// The casts between floating types, once for each instruction set. This file and its source need
// only the standard library, so that they cross-compile on their own.
#pragma once

#include <cstddef>

#include "core/cpu_dispatch.h"
#include "loadcombine/core/dtype.h"

namespace loadcombine {

// Converts `count` elements, and returns how many overflowed. Neither pointer need be aligned, and
// the ranges must not overlap. Call it through RunCast.
using CastFunction = std::size_t (*)(const std::byte* from, std::byte* to, std::size_t count);

// The cast between two floating types. Null if either is not floating, or if they are equal.
using CastTable = CastFunction (*)(DataType from, DataType to);

// "avx512", "f16c" (with AVX2), "neon" and "portable". All give the bits of float_formats.h.
// LOADCOMBINE_CAST forces one; it is read on first use.
const CpuDispatch<CastTable>& CastVariants();

// The result does not depend on the thread's floating-point mode.
std::size_t RunCast(CastFunction cast, const std::byte* from, std::byte* to, std::size_t count);

}  // namespace loadcombine
