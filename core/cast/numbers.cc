#include "core/cast/numbers.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "core/cast/variants.h"

namespace loadcombine {
namespace {

// Splits a 64-bit integer into two parts that doubles hold exactly, and adds them by Fast2Sum.
template <typename Integer>
Number NumberOfInteger(Integer integer) {
  const auto low = static_cast<double>(integer % 2048);
  const auto high = static_cast<double>(integer - integer % 2048);
  const double sum = high + low;
  return {sum, low - (sum - high)};
}

template <typename Integer>
void ReadIntegers(const std::byte* from, std::span<Number> out) {
  for (Number& number : out) {
    Integer stored;
    std::memcpy(&stored, from, sizeof(stored));
    from += sizeof(stored);
    number = sizeof(stored) == 8 ? NumberOfInteger(stored) : Number{static_cast<double>(stored)};
  }
}

void ReadFloats(DataType dtype, const std::byte* from, std::span<Number> out) {
  std::array<double, 1024> block;
  for (std::size_t done = 0; done < out.size(); done += block.size()) {
    const std::size_t size = std::min(block.size(), out.size() - done);
    CastFloats(dtype, from + done * SizeOf(dtype), DataType::kFloat64,
               reinterpret_cast<std::byte*>(block.data()), size);
    for (std::size_t i = 0; i < size; ++i) out[done + i] = {block[i]};
  }
}

}  // namespace

void ReadNumbers(DataType dtype, const std::byte* from, std::span<Number> out) {
  switch (dtype) {
    case DataType::kBool:
    case DataType::kUInt8:
      return ReadIntegers<std::uint8_t>(from, out);
    case DataType::kUInt16:
      return ReadIntegers<std::uint16_t>(from, out);
    case DataType::kUInt32:
      return ReadIntegers<std::uint32_t>(from, out);
    case DataType::kUInt64:
      return ReadIntegers<std::uint64_t>(from, out);
    case DataType::kInt8:
      return ReadIntegers<std::int8_t>(from, out);
    case DataType::kInt16:
      return ReadIntegers<std::int16_t>(from, out);
    case DataType::kInt32:
      return ReadIntegers<std::int32_t>(from, out);
    case DataType::kInt64:
      return ReadIntegers<std::int64_t>(from, out);
    default:
      return ReadFloats(dtype, from, out);
  }
}

std::size_t CastFloats(DataType from_type, const std::byte* from, DataType to_type, std::byte* to,
                       std::size_t count) {
  if (from_type != to_type)
    return RunCast(CastVariants().usable().front().run(from_type, to_type), from, to, count);
  std::copy_n(from, count * SizeOf(from_type), to);
  return 0;
}

}  // namespace loadcombine
