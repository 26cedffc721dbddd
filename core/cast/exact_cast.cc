#include "core/cast/exact_cast.h"

#include <cmath>
#include <cstdint>
#include <cstring>

#include "core/cast/numbers.h"
#include "core/status.h"

namespace loadcombine {
namespace {

bool IsComplexType(DataType dtype) {
  return dtype == DataType::kComplex64 || dtype == DataType::kComplex128;
}

// Modulo 2^64, for a magnitude up to that. Otherwise 0.
std::uint64_t WrappedInteger(double value) {
  const double magnitude = std::abs(value);
  const std::uint64_t bits = magnitude < 0x1p64 ? static_cast<std::uint64_t>(magnitude) : 0;
  return value < 0 ? -bits : bits;
}

// Stores `number` if the type can hold it, and otherwise some other value.
void WriteNumber(const Number& number, DataType dtype, std::byte* to) {
  if (IsFloating(dtype)) {
    CastFloats(DataType::kFloat64, reinterpret_cast<const std::byte*>(&number.value), dtype, to, 1);
    return;
  }
  std::uint64_t bits = WrappedInteger(number.value) + WrappedInteger(number.rest);
  if (dtype == DataType::kBool) bits &= 1;
  std::memcpy(to, &bits, SizeOf(dtype));  // The host is little-endian.
}

}  // namespace

absl::Status CastExactly(DataType from_type, const std::byte* from, DataType to_type, std::byte* to,
                         std::size_t count) {
  if (IsComplexType(from_type) || IsComplexType(to_type))
    return Mismatched("there is no cast from ", NameOf(from_type), " to ", NameOf(to_type));

  for (std::size_t i = 0; i < count; ++i, from += SizeOf(from_type), to += SizeOf(to_type)) {
    Number before;
    Number after;
    ReadNumbers(from_type, from, {&before, 1});
    WriteNumber(before, to_type, to);
    ReadNumbers(to_type, to, {&after, 1});
    if (after.value != before.value || after.rest != before.rest) {
      return Mismatched("element ", i, " is ", before.value, " as ", NameOf(from_type), ", which ",
                        NameOf(to_type), " cannot hold");
    }
  }
  return absl::OkStatus();
}

}  // namespace loadcombine
