#include "core/cast/exact_cast.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <span>

#include "core/cast/numbers.h"
#include "core/interruption.h"
#include "core/status.h"

namespace loadcombine {
namespace {

// Modulo 2^64, for a magnitude up to that. Otherwise 0.
std::uint64_t WrappedInteger(double value) {
  const double magnitude = std::abs(value);
  const std::uint64_t bits = magnitude < 0x1p64 ? static_cast<std::uint64_t>(magnitude) : 0;
  return value < 0 ? -bits : bits;
}

constexpr std::size_t kExactBlock = 1024;

// Stores each number if the type can hold it, and otherwise some other value.
void WriteNumbers(std::span<const Number> numbers, DataType dtype, std::byte* to) {
  if (IsFloating(dtype)) {
    std::array<double, kExactBlock> values{};
    std::ranges::transform(numbers, values.begin(), &Number::value);
    CastFloats(DataType::kFloat64, reinterpret_cast<const std::byte*>(values.data()), dtype, to,
               numbers.size());
    return;
  }
  const std::size_t size = SizeOf(dtype);
  for (const Number& number : numbers) {
    std::uint64_t bits = WrappedInteger(number.value) + WrappedInteger(number.rest);
    if (dtype == DataType::kBool) bits &= 1;
    std::memcpy(to, &bits, size);  // The host is little-endian.
    to += size;
  }
}

}  // namespace

absl::Status CastExactly(DataType from_type, const std::byte* from, DataType to_type, std::byte* to,
                         std::size_t count) {
  if (IsComplex(from_type) || IsComplex(to_type))
    return Mismatched("there is no cast from ", NameOf(from_type), " to ", NameOf(to_type));

  std::array<Number, kExactBlock> before;
  std::array<Number, kExactBlock> after;
  for (std::size_t done = 0; done < count; done += kExactBlock) {
    LC_RETURN_IF_ERROR(CheckInterruption());
    const std::size_t size = std::min(kExactBlock, count - done);
    std::byte* const written = to + done * SizeOf(to_type);
    ReadNumbers(from_type, from + done * SizeOf(from_type), {before.data(), size});
    WriteNumbers({before.data(), size}, to_type, written);
    ReadNumbers(to_type, written, {after.data(), size});

    for (std::size_t i = 0; i < size; ++i) {
      if (after[i].value == before[i].value && after[i].rest == before[i].rest) continue;
      return Mismatched("element ", done + i, " is ", before[i].value, " as ", NameOf(from_type),
                        ", which ", NameOf(to_type), " cannot hold");
    }
  }
  return absl::OkStatus();
}

}  // namespace loadcombine
