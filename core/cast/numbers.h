// Scalar code that reads and rounds any real dtype. It is the general case of core/cast/cast.h.
#pragma once

#include <cstddef>
#include <span>

#include "loadcombine/core/dtype.h"

namespace loadcombine {

// Holds every value of every real dtype exactly, as the sum of two doubles.
struct Number {
  double value = 0;  // The nearest double.
  double rest = 0;   // Zero, except for some integers beyond 2^53.
};

// Reads `out.size()` elements at any alignment. `dtype` is not complex.
void ReadNumbers(DataType dtype, const std::byte* from, std::span<Number> out);

// Casts between any two floating types, rounding once, to nearest even. Returns how many values
// were too large: they become infinity, or NaN in float8_e4m3fn, which has none.
std::size_t CastFloats(DataType from_type, const std::byte* from, DataType to_type, std::byte* to,
                       std::size_t count);

}  // namespace loadcombine
