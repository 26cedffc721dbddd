#include "core/cast/cast.h"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "core/cast/numbers.h"
#include "core/once.h"
#include "core/status.h"

namespace loadcombine {
namespace {

template <typename T>
float Nearest(T value) {
  return static_cast<float>(value);
}

float FromBool(std::uint8_t byte) { return byte != 0 ? 1.0F : 0.0F; }

float FromBFloat16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

// Truncates, and sets the last bit if anything was lost. Rounding that to float16 gives the same
// result as rounding `value` directly, since no false tie can arise.
float RoundToOdd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  auto bits = std::bit_cast<std::uint32_t>(nearest);
  if (std::abs(nearest) > std::abs(value)) --bits;
  return std::bit_cast<float>(bits | 1);
}

template <typename Stored, float (*Widen)(Stored)>
void CastThroughFloat(const std::byte* from, std::byte* to, std::size_t count) {
  const CastFunction to_half = HalfVariants().chosen()->run;
  std::array<float, 1024> block;  // Small enough to stay in the L1 cache.
  for (std::size_t done = 0; done < count; done += block.size()) {
    const std::size_t size = std::min(block.size(), count - done);
    for (std::size_t i = 0; i < size; ++i) {
      Stored value;
      std::memcpy(&value, from + (done + i) * sizeof(Stored), sizeof(Stored));
      block[i] = Widen(value);
    }
    to_half(reinterpret_cast<const std::byte*>(block.data()), to + done * 2, size);
  }
}

// Looks each of the 256 values up in a table.
void CastE4M3(const std::byte* from, std::byte* to, std::size_t count) {
  const auto& table = Once([] {
    std::array<std::array<std::byte, 2>, 256> halves{};
    for (std::size_t bits = 0; bits < halves.size(); ++bits) {
      const auto value = static_cast<std::byte>(bits);
      CastFloats(DataType::kFloat8E4M3FN, &value, DataType::kFloat16, halves[bits].data(), 1);
    }
    return halves;
  });
  for (std::size_t i = 0; i < count; ++i)
    std::memcpy(to + 2 * i, &table[std::to_integer<std::size_t>(from[i])], 2);
}

// E5M2 is the upper byte of a float16.
void CastE5M2(const std::byte* from, std::byte* to, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    to[2 * i] = std::byte{0};
    to[2 * i + 1] = from[i];
  }
}

// Under Fp16::kFloating, each gives the same bits as CastFloats, but for the payload of a NaN.
CastFunction CastToHalf(DataType from, Fp16 rule) {
  switch (from) {
    case DataType::kFloat32:
      return HalfVariants().chosen()->run;
    case DataType::kFloat64:
      if (rule == Fp16::kLikePaddle) return CastThroughFloat<double, Nearest>;
      return CastThroughFloat<double, RoundToOdd>;
    case DataType::kBFloat16:
      return CastThroughFloat<std::uint16_t, FromBFloat16>;
    case DataType::kFloat8E4M3FN:
      return CastE4M3;
    case DataType::kFloat8E5M2:
      return CastE5M2;
    case DataType::kBool:
      return CastThroughFloat<std::uint8_t, FromBool>;
    case DataType::kUInt8:
      return CastThroughFloat<std::uint8_t, Nearest>;
    case DataType::kInt16:
      return CastThroughFloat<std::int16_t, Nearest>;
    case DataType::kInt32:
      return CastThroughFloat<std::int32_t, Nearest>;
    case DataType::kInt64:
      return CastThroughFloat<std::int64_t, Nearest>;
    default:
      return nullptr;
  }
}

// Counts the finite values that became infinite when `from` was cast to `halves`. If `fixes_nans`,
// also gives each NaN the bits that CastFloats would, since the SIMD variants keep its payload.
std::size_t CountHalfOverflows(DataType from_type, const std::byte* from, std::byte* halves,
                               std::size_t count, bool fixes_nans) {
  const auto is_not_finite = [halves](std::size_t i) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, halves + 2 * i, 2);
    return (bits & 0x7c00) == 0x7c00;
  };
  std::uint16_t any = 0;  // With no early exit, the compiler vectorises this loop.
  for (std::size_t i = 0; i < count; ++i) any |= is_not_finite(i) ? 0xffff : 0;
  if (any == 0) return 0;

  std::size_t overflows = 0;
  for (std::size_t i = 0; i < count; ++i) {
    if (!is_not_finite(i)) continue;
    const std::byte* element = from + i * SizeOf(from_type);
    Number stored;
    ReadNumbers(from_type, element, {&stored, 1});
    if (fixes_nans && std::isnan(stored.value))
      CastFloats(from_type, element, DataType::kFloat16, halves + 2 * i, 1);
    overflows += std::isfinite(stored.value) ? 1 : 0;
  }
  return overflows;
}

}  // namespace

absl::StatusOr<Conversion> Conversion::For(DataType from, DataType to) {
  if (from == to) return Copy(from);
  if (!IsFloating(from) || !IsFloating(to))
    return Unsupported("there is no cast from ", NameOf(from), " to ", NameOf(to));
  if (to != DataType::kFloat16) return Conversion(from, to, nullptr);
  LC_ASSIGN_OR_RETURN(Conversion conversion, ToHalf(from, Fp16::kFloating));
  conversion.fixes_nans_ = true;
  return conversion;
}

absl::StatusOr<Conversion> Conversion::For(DataType from, Fp16 rule) {
  if (rule == Fp16::kOff || from == DataType::kFloat16 ||
      (rule == Fp16::kFloating && !IsFloating(from))) {
    return Copy(from);
  }
  return ToHalf(from, rule);
}

absl::StatusOr<Conversion> Conversion::ToHalf(DataType from, Fp16 rule) {
  if (HalfVariants().chosen() == nullptr)
    return InvalidArgument(absl::CHexEscape(HalfVariants().ErrorMessage()));
  const CastFunction cast = CastToHalf(from, rule);
  if (cast == nullptr) {
    return Unsupported("Paddle's fp16 cast applies to every tensor and is not defined for ",
                       NameOf(from));
  }
  const Conversion conversion(from, DataType::kFloat16, cast);
  return rule == Fp16::kLikePaddle ? conversion.WithoutCounting() : conversion;
}

Conversion Conversion::WithoutCounting() const {
  Conversion same = *this;
  same.counts_overflows_ = false;
  return same;
}

std::size_t Conversion::Apply(const std::byte* from, std::byte* to, std::size_t count) const {
  if (is_copy()) {
    std::memcpy(to, from, count * from_size_);
    return 0;
  }
  if (to_half_ == nullptr) {
    const std::size_t overflows = CastFloats(from_, from, to_, to, count);
    return counts_overflows_ ? overflows : 0;
  }
  to_half_(from, to, count);
  return counts_overflows_ ? CountHalfOverflows(from_, from, to, count, fixes_nans_) : 0;
}

}  // namespace loadcombine
