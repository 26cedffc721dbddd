// Reads the elements of any real dtype as numbers.
#pragma once

#include <cstddef>
#include <span>

#include "loadcombine/core/dtype.h"

namespace loadcombine {

// The type of a complex number's two parts. A real type gives itself.
constexpr DataType ComponentType(DataType dtype) {
  if (dtype == DataType::kComplex64) return DataType::kFloat32;
  return dtype == DataType::kComplex128 ? DataType::kFloat64 : dtype;
}

constexpr bool IsComplex(DataType dtype) { return ComponentType(dtype) != dtype; }

// Holds every value of every real dtype exactly, as the sum of two doubles.
struct Number {
  double value = 0;  // The nearest double.
  double rest = 0;   // Zero, except for some integers beyond 2^53.
};

// Reads `out.size()` elements at any alignment. `dtype` is not complex.
void ReadNumbers(DataType dtype, const std::byte* from, std::span<Number> out);

// Conversion::For(from_type, to_type) and its Apply, for a caller that cannot fail. Both types are
// floating. It ignores LOADCOMBINE_CAST.
std::size_t CastFloats(DataType from_type, const std::byte* from, DataType to_type, std::byte* to,
                       std::size_t count);

}  // namespace loadcombine
