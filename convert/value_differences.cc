#include "convert/value_differences.h"

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/cast/float_mode.h"
#include "core/cast/numbers.h"

namespace loadcombine {
namespace {

// NaN equals NaN, and the two zeros differ.
bool IsSameNumber(const Number& a, const Number& b) {
  if (std::isnan(a.value)) return std::isnan(b.value);
  return a.value == b.value && a.rest == b.rest && std::signbit(a.value) == std::signbit(b.value);
}

}  // namespace

void ValueDifferences::Add(const std::byte* first, const std::byte* second, std::size_t count) {
  if (first_ == second_ && std::memcmp(first, second, count * SizeOf(first_)) == 0) return;

  const DefaultFloatMode mode;
  const bool are_floats = IsFloating(first_) && IsFloating(second_);
  for (std::size_t done = 0; done < count; done += kBlockNumbers) {
    const std::size_t size = std::min(kBlockNumbers, count - done);
    const std::byte* a = first + done * SizeOf(first_);
    const std::byte* b = second + done * SizeOf(second_);
    if (!are_floats || !TryAddOrdinaryFloats(a, b, size)) AddAnyNumbers(a, b, size);
  }
}

double ValueDifferences::relative() const {
  if (squares_of_error_ == 0) return 0;
  return static_cast<double>(std::sqrt(squares_of_error_ / squares_of_first_));
}

// In vectors of doubles. Adds nothing if a value is not finite, or the squares leave their range.
bool ValueDifferences::TryAddOrdinaryFloats(const std::byte* first, const std::byte* second,
                                            std::size_t count) {
  alignas(64) std::array<double, kBlockNumbers> a;
  alignas(64) std::array<double, kBlockNumbers> b;
  CastFloats(first_, first, DataType::kFloat64, reinterpret_cast<std::byte*>(a.data()), count);
  CastFloats(second_, second, DataType::kFloat64, reinterpret_cast<std::byte*>(b.data()), count);

  std::uint64_t different = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<std::uint64_t>(a[i]) ^ std::bit_cast<std::uint64_t>(b[i]);
    different += (bits | -bits) >> 63;  // SSE2 cannot compare 64-bit integers.
    b[i] = std::abs(a[i] - b[i]);
  }

  using Doubles = Eigen::Map<const Eigen::ArrayXd, Eigen::Aligned64>;
  const Doubles values(a.data(), static_cast<Eigen::Index>(count));
  const Doubles errors(b.data(), static_cast<Eigen::Index>(count));
  const double of_first = values.square().sum();
  const double of_error = errors.square().sum();
  constexpr double kFarFromUnderflow = 1e-200;
  if (!std::isfinite(of_first + of_error) ||
      (different > 0 && std::min(of_first, of_error) < kFarFromUnderflow)) {
    return false;
  }

  count_ += different;
  largest_ = std::max(largest_, errors.maxCoeff());
  squares_of_first_ += of_first;
  squares_of_error_ += of_error;
  return true;
}

void ValueDifferences::AddAnyNumbers(const std::byte* first, const std::byte* second,
                                     std::size_t count) {
  std::array<Number, kBlockNumbers> a;
  std::array<Number, kBlockNumbers> b;
  ReadNumbers(first_, first, {a.data(), count});
  ReadNumbers(second_, second, {b.data(), count});

  for (std::size_t i = 0; i < count; ++i) {
    const Wide value = a[i].value;
    const bool is_finite = std::isfinite(a[i].value);
    if (is_finite) squares_of_first_ += value * value;
    if (IsSameNumber(a[i], b[i])) continue;

    const Wide error = (value - b[i].value) + (a[i].rest - b[i].rest);
    const Wide distance = std::isnan(error) ? HUGE_VALL : std::abs(error);
    ++count_;
    largest_ = std::max(largest_, static_cast<double>(distance));
    if (is_finite) squares_of_error_ += distance * distance;
  }
}

}  // namespace loadcombine
