#include "core/cast/numbers.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace loadcombine {
namespace {

constexpr int kDoubleFraction = 52;
constexpr int kDoubleBias = 1023;

// A binary floating type narrower than double, with kFraction stored bits of significand.
template <typename Storage, int kFraction, bool kHasInfinity = true>
struct Narrow {
  static constexpr int kSignShift = sizeof(Storage) * 8 - 1;
  static constexpr int kMinExponent = 2 - (1 << (kSignShift - kFraction - 1));
  static constexpr std::uint64_t kOne = std::uint64_t{1} << kFraction;
  static constexpr std::uint64_t kMagnitude = (std::uint64_t{1} << kSignShift) - 1;
  static constexpr std::uint64_t kFirstNonFinite =
      kHasInfinity ? kMagnitude + 1 - kOne : kMagnitude;

  // The significand as an integer, times the spacing of its binade.
  explicit operator double() const {
    const std::uint64_t magnitude = bits & kMagnitude;
    const std::uint64_t binade = std::max<std::uint64_t>(magnitude >> kFraction, 1) - 1;
    const std::uint64_t step = binade + (kDoubleBias + kMinExponent - kFraction);
    double value = static_cast<double>(magnitude - binade * kOne) *
                   std::bit_cast<double>(step << kDoubleFraction);
    if (magnitude >= kFirstNonFinite)
      value = kHasInfinity && magnitude == kFirstNonFinite ? HUGE_VAL : std::nan("");
    return bits > kMagnitude ? -value : value;
  }

  // Rounds to nearest even in integers: add just under half a unit, and the last bit that is kept.
  static Narrow Nearest(double value) {
    const auto wide = std::bit_cast<std::uint64_t>(value);
    const int exponent = static_cast<int>(wide >> kDoubleFraction & 0x7ff) - kDoubleBias;
    const int dropped =
        std::min(63, kDoubleFraction - kFraction + std::max(0, kMinExponent - exponent));

    const std::uint64_t unit = std::uint64_t{1} << kDoubleFraction;
    const std::uint64_t digits = wide % unit + unit;
    const std::uint64_t rounded =
        (digits + (std::uint64_t{1} << (dropped - 1)) - 1 + (digits >> dropped & 1)) >> dropped;

    // The leading digit of a normal number, and a carry out of rounding, add to the exponent.
    std::uint64_t magnitude =
        std::min(kFirstNonFinite, std::max(0, exponent - kMinExponent) * kOne + rounded);
    if (std::isnan(value)) magnitude = kFirstNonFinite | kOne / 2;
    return {static_cast<Storage>(wide >> 63 << kSignShift | magnitude)};
  }

  bool is_finite() const { return (bits & kMagnitude) < kFirstNonFinite; }
  // Whether rounding `value` to this overflowed. In a type with no infinity, an infinity does.
  bool Overflowed(double value) const {
    return !is_finite() && (kHasInfinity ? std::isfinite(value) : !std::isnan(value));
  }

  Storage bits;
};

// Calls `use` with a value of the C++ type that stands for a floating `dtype`.
template <typename Use>
auto WithFloatType(DataType dtype, Use use) {
  switch (dtype) {
    case DataType::kFloat8E4M3FN:
      return use(Narrow<std::uint8_t, 3, false>());
    case DataType::kFloat8E5M2:
      return use(Narrow<std::uint8_t, 2>());
    case DataType::kBFloat16:
      return use(Narrow<std::uint16_t, 7>());
    case DataType::kFloat16:
      return use(Narrow<std::uint16_t, 10>());
    case DataType::kFloat32:
      return use(Narrow<std::uint32_t, 23>());
    default:
      return use(0.0);
  }
}

// Splits a 64-bit integer into two parts that doubles hold exactly, and adds them by Fast2Sum.
template <typename Integer>
Number NumberOfInteger(Integer integer) {
  const auto low = static_cast<double>(integer % 2048);
  const auto high = static_cast<double>(integer - integer % 2048);
  const double sum = high + low;
  return {sum, low - (sum - high)};
}

// `Out` is double or Number.
template <typename Stored, typename Out>
void Read(const std::byte* from, std::span<Out> out) {
  for (Out& number : out) {
    Stored stored;
    std::memcpy(&stored, from, sizeof(stored));
    from += sizeof(stored);
    if constexpr (std::is_integral_v<Stored> && sizeof(Stored) == 8) {
      number = NumberOfInteger(stored);
    } else {
      number = Out{static_cast<double>(stored)};
    }
  }
}

template <typename Out>
void ReadFloats(DataType dtype, const std::byte* from, std::span<Out> out) {
  WithFloatType(dtype, [&]<typename Stored>(Stored) { Read<Stored>(from, out); });
}

std::size_t WriteFloats(DataType dtype, std::span<const double> values, std::byte* to) {
  return WithFloatType(dtype, [&]<typename Stored>(Stored) {
    std::size_t overflows = 0;
    if constexpr (std::is_same_v<Stored, double>) {
      std::memcpy(to, values.data(), values.size_bytes());
    } else {
      for (const double value : values) {
        const Stored stored = Stored::Nearest(value);
        overflows += stored.Overflowed(value) ? 1 : 0;
        std::memcpy(to, &stored, sizeof(stored));
        to += sizeof(stored);
      }
    }
    return overflows;
  });
}

}  // namespace

void ReadNumbers(DataType dtype, const std::byte* from, std::span<Number> out) {
  switch (dtype) {
    case DataType::kBool:
    case DataType::kUInt8:
      return Read<std::uint8_t>(from, out);
    case DataType::kUInt16:
      return Read<std::uint16_t>(from, out);
    case DataType::kUInt32:
      return Read<std::uint32_t>(from, out);
    case DataType::kUInt64:
      return Read<std::uint64_t>(from, out);
    case DataType::kInt8:
      return Read<std::int8_t>(from, out);
    case DataType::kInt16:
      return Read<std::int16_t>(from, out);
    case DataType::kInt32:
      return Read<std::int32_t>(from, out);
    case DataType::kInt64:
      return Read<std::int64_t>(from, out);
    default:
      return ReadFloats(dtype, from, out);
  }
}

std::size_t CastFloats(DataType from_type, const std::byte* from, DataType to_type, std::byte* to,
                       std::size_t count) {
  std::array<double, 1024> block;
  std::size_t overflows = 0;
  for (std::size_t done = 0; done < count; done += block.size()) {
    const std::span<double> values(block.data(), std::min(block.size(), count - done));
    ReadFloats(from_type, from + done * SizeOf(from_type), values);
    overflows += WriteFloats(to_type, values, to + done * SizeOf(to_type));
  }
  return overflows;
}

}  // namespace loadcombine
