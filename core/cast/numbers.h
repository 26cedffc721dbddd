// The elements of any real dtype as numbers, and back. Exact and general rather than fast: loads
// use core/cast/cast.h.
#pragma once

#include <cstddef>
#include <span>

#include "loadcombine/core/dtype.h"

namespace loadcombine {

// Holds every value of every real dtype, 64-bit integers too.
using Number = long double;

// Reads `out.size()` elements at any alignment. `dtype` is not complex.
void ReadNumbers(DataType dtype, const std::byte* from, std::span<Number> out);

// Casts between any two floating types, rounding once, to nearest even. Returns how many values
// were too large: they become infinity, or NaN in float8_e4m3fn, which has none.
std::size_t CastFloats(DataType from_type, const std::byte* from, DataType to_type, std::byte* to,
                       std::size_t count);

}  // namespace loadcombine
