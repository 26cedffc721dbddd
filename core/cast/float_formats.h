// The scalar definition of every cast between floating types. A value is widened to the bits of a
// float32, and those are rounded to the new type. Nothing here branches, so that loops over it are
// vectorised. It assumes a DefaultFloatMode, and needs only the standard library.
//
// Each format has:
//   Widen           The float32 of a stored value. A NaN keeps its sign.
//   Narrow          The nearest stored value, ties to even. A NaN becomes the quiet one that has
//   its
//                   sign and no payload.
//   kFirstOverflow  The least float32 magnitude that does not round to a finite value.
//   kLastOverflow   The greatest that counts as an overflow.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace loadcombine::floats {

inline constexpr std::uint32_t kSign = 0x8000'0000;
inline constexpr std::uint32_t kInfinity = 0x7f80'0000;
inline constexpr std::uint32_t kQuietNan = 0x7fc0'0000;

constexpr std::uint32_t Select(bool condition, std::uint32_t yes, std::uint32_t no) {
  return no ^ ((yes ^ no) & -static_cast<std::uint32_t>(condition));
}

// For magnitudes. Before AVX-512, x86 can compare only signed integers.
constexpr bool IsBelow(std::uint32_t a, std::uint32_t b) {
  return static_cast<std::int32_t>(a) < static_cast<std::int32_t>(b);
}

struct Float32 {
  using Storage = std::uint32_t;
  static constexpr std::uint32_t kFirstOverflow = kInfinity;
  static constexpr std::uint32_t kLastOverflow = kInfinity - 1;

  static constexpr std::uint32_t Widen(Storage bits) { return bits; }
  static constexpr Storage Narrow(std::uint32_t bits) {
    return Select(IsBelow(kInfinity, bits & ~kSign), (bits & kSign) | kQuietNan, bits);
  }
};

struct Float64 {
  using Storage = double;
  static constexpr std::uint32_t kFirstOverflow = kInfinity;
  static constexpr std::uint32_t kLastOverflow = kInfinity - 1;

  // Rounds to odd: truncates, and sets the last bit if anything was lost. No false tie can arise,
  // so rounding that to a narrower type gives the same as rounding `value` directly.
  static std::uint32_t Widen(double value) {
    const auto nearest = static_cast<float>(value);
    const std::uint32_t truncated =
        std::bit_cast<std::uint32_t>(nearest) - (std::abs(nearest) > std::abs(value) ? 1 : 0);
    return truncated | (nearest != value ? 1 : 0);
  }
  static constexpr double Narrow(std::uint32_t bits) {
    return std::bit_cast<float>(Float32::Narrow(bits));
  }
};

// A binary type narrower than float32, with kFraction stored bits of significand.
template <typename Bits, int kFraction, bool kHasInfinity = true>
class SmallFloat {
  static constexpr int kWidth = sizeof(Bits) * 8;
  static constexpr int kDropped = 23 - kFraction;
  static constexpr std::uint32_t kHalfUnit = 1U << (kDropped - 1);
  static constexpr std::uint32_t kFirstNormal = 1U << kFraction;
  static constexpr std::uint32_t kMagnitude = (1U << (kWidth - 1)) - 1;
  static constexpr std::uint32_t kFirstNonFinite =
      kHasInfinity ? kMagnitude + 1 - kFirstNormal : kMagnitude;
  static constexpr std::uint32_t kLargest = kFirstNonFinite - 1;

  // The difference of the exponents' biases, in place in a float32. It is 0 for bfloat16.
  static constexpr std::uint32_t kRebias = (128 - (1U << (kWidth - kFraction - 2))) << 23;
  // The float32 whose last bit is worth one subnormal step. Adding it rounds to such steps.
  static constexpr std::uint32_t kMagic = kRebias + ((kDropped + 1U) << 23);

 public:
  using Storage = Bits;
  static constexpr std::uint32_t kFirstOverflow =
      (kLargest << kDropped) + kRebias + kHalfUnit + (kLargest % 2 == 0 ? 1 : 0);
  static constexpr std::uint32_t kLastOverflow = kHasInfinity ? kInfinity - 1 : kInfinity;

  static constexpr std::uint32_t Widen(Storage stored) {
    const std::uint32_t at_top = std::uint32_t{stored} << (32 - kWidth);
    if constexpr (kRebias == 0) return at_top;

    const std::uint32_t magnitude = stored & kMagnitude;
    const float subnormal = std::bit_cast<float>(kMagic + magnitude) - std::bit_cast<float>(kMagic);
    const std::uint32_t finite =
        Select(IsBelow(magnitude, kFirstNormal), std::bit_cast<std::uint32_t>(subnormal),
               (magnitude << kDropped) + kRebias);
    const std::uint32_t other =
        Select(kHasInfinity && magnitude == kFirstNonFinite, kInfinity, kQuietNan);
    return (at_top & kSign) | Select(IsBelow(magnitude, kFirstNonFinite), finite, other);
  }

  static constexpr Storage Narrow(std::uint32_t bits) {
    // Adds just under half a unit, and the last bit that is kept. A carry goes into the exponent.
    const std::uint32_t magnitude = bits & ~kSign;
    std::uint32_t rounded =
        (magnitude - kRebias + kHalfUnit - 1 + (magnitude >> kDropped & 1)) >> kDropped;

    if constexpr (kRebias != 0) {
      const bool is_subnormal = IsBelow(magnitude, kRebias + (1U << 23));
      const float sum =
          std::bit_cast<float>(Select(is_subnormal, magnitude, 0)) + std::bit_cast<float>(kMagic);
      rounded = Select(is_subnormal, std::bit_cast<std::uint32_t>(sum) - kMagic, rounded);
      rounded = Select(IsBelow(magnitude, kFirstOverflow), rounded, kFirstNonFinite);
    }
    rounded = Select(IsBelow(kInfinity, magnitude), kFirstNonFinite | kFirstNormal / 2, rounded);
    return static_cast<Storage>((bits & kSign) >> (32 - kWidth) | rounded);
  }
};

using BFloat16 = SmallFloat<std::uint16_t, 7>;
using Float16 = SmallFloat<std::uint16_t, 10>;
using E5M2 = SmallFloat<std::uint8_t, 2>;
using E4M3 = SmallFloat<std::uint8_t, 3, /*kHasInfinity=*/false>;

// Casts one value, and adds 1 to `overflows` if it is too large.
template <typename From, typename To>
[[gnu::always_inline]] constexpr typename To::Storage Cast(typename From::Storage value,
                                                           std::uint32_t& overflows) {
  if constexpr (std::is_same_v<From, Float64> && std::is_same_v<To, Float32>) {
    const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    overflows += Select(std::abs(value) <= std::numeric_limits<double>::max(),
                        (bits & ~kSign) == kInfinity, 0);
    return To::Narrow(bits);
  } else {
    const std::uint32_t bits = From::Widen(value);
    const std::uint32_t excess = (bits & ~kSign) - To::kFirstOverflow;
    if constexpr (To::kFirstOverflow <= To::kLastOverflow)
      overflows += excess <= To::kLastOverflow - To::kFirstOverflow ? 1 : 0;
    return To::Narrow(bits);
  }
}

}  // namespace loadcombine::floats
