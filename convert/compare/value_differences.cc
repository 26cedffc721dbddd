#include "convert/compare/value_differences.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "core/cast/float_mode.h"
#include "core/cast/numbers.h"
#include "core/cpu_dispatch.h"
#include "core/once.h"

namespace loadcombine {
namespace {

struct BlockFigures {
  std::uint64_t different = 0;
  double largest = 0;
  double squares_of_first = 0;
  double squares_of_error = 0;
};

// Every variant keeps this many partial sums, so that all add in the same order.
constexpr std::size_t kPartialSums = 8;

// One pass over `count` pairs, a multiple of kPartialSums. It is inlined, so that it is compiled
// for its caller's instruction set.
template <typename Doubles, typename Integers>
[[gnu::always_inline]] inline BlockFigures MeasureInVectors(const double* first,
                                                            const double* second,
                                                            std::size_t count) {
  constexpr std::size_t kLanes = sizeof(Doubles) / sizeof(double);
  struct Partial {
    Integers different;
    Doubles largest, squares_of_first, squares_of_error;
  };
  std::array<Partial, kPartialSums / kLanes> partials{};
  for (std::size_t at = 0; at < count;) {
#pragma GCC unroll 4
    for (Partial& partial : partials) {
      Doubles a;
      Doubles b;
      std::memcpy(&a, first + at, sizeof(a));
      std::memcpy(&b, second + at, sizeof(b));
      at += kLanes;

      const Integers changed = reinterpret_cast<Integers>(a) ^ reinterpret_cast<Integers>(b);
      const auto error = reinterpret_cast<Doubles>(reinterpret_cast<Integers>(a - b) << 1 >> 1);
      partial.different += (changed | -changed) >> 63;  // SSE2 cannot compare 64-bit integers.
      partial.largest = partial.largest > error ? partial.largest : error;
      partial.squares_of_first += a * a;
      partial.squares_of_error += error * error;
    }
  }

  BlockFigures figures;
  for (const Partial& partial : partials) {
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      figures.different += partial.different[lane];
      figures.largest = std::max(figures.largest, double{partial.largest[lane]});
      figures.squares_of_first += partial.squares_of_first[lane];
      figures.squares_of_error += partial.squares_of_error[lane];
    }
  }
  return figures;
}

BlockFigures MeasurePortable(const double* first, const double* second, std::size_t count) {
  using Doubles = double __attribute__((vector_size(16)));
  using Integers = std::uint64_t __attribute__((vector_size(16)));
  return MeasureInVectors<Doubles, Integers>(first, second, count);
}

#if defined(__x86_64__)
__attribute__((target("avx2"))) BlockFigures MeasureAvx2(const double* first, const double* second,
                                                         std::size_t count) {
  using Doubles = double __attribute__((vector_size(32)));
  using Integers = std::uint64_t __attribute__((vector_size(32)));
  return MeasureInVectors<Doubles, Integers>(first, second, count);
}
#endif

BlockFigures MeasureBlock(const double* first, const double* second, std::size_t count) {
  // clang-format off
  const auto& dispatch = Once([] {
    return CpuDispatch<decltype(&MeasurePortable)>(/*variable=*/nullptr, {
#if defined(__x86_64__)
        {"avx2", MeasureAvx2, CpuFeature::kAvx2},
#endif
        {"portable", MeasurePortable}});
  });
  // clang-format on
  return dispatch.chosen()->run(first, second, count);
}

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
  return squares_of_error_.is_zero() ? 0 : squares_of_error_.RootOfRatioTo(squares_of_first_);
}

// In vectors of doubles. Adds nothing if a value is not finite, or the squares leave their range.
bool ValueDifferences::TryAddOrdinaryFloats(const std::byte* first, const std::byte* second,
                                            std::size_t count) {
  alignas(64) std::array<double, kBlockNumbers> a;
  alignas(64) std::array<double, kBlockNumbers> b;
  CastFloats(first_, first, DataType::kFloat64, reinterpret_cast<std::byte*>(a.data()), count);
  CastFloats(second_, second, DataType::kFloat64, reinterpret_cast<std::byte*>(b.data()), count);
  for (; count % kPartialSums != 0; ++count) a[count] = b[count] = 0;
  const auto [different, largest, of_first, of_error] = MeasureBlock(a.data(), b.data(), count);

  constexpr double kFarFromUnderflow = 1e-200;
  if (!std::isfinite(of_first + of_error) ||
      (different > 0 && std::min(of_first, of_error) < kFarFromUnderflow)) {
    return false;
  }

  if (tolerance_.is_zero()) {
    count_ += different;
  } else if (largest > tolerance_.absolute) {
    for (std::size_t i = 0; i < count; ++i)
      count_ += std::abs(a[i] - b[i]) > tolerance_.Around(b[i]) ? 1 : 0;
  }
  largest_ = std::max(largest_, largest);
  squares_of_first_.Add(std::sqrt(of_first));
  squares_of_error_.Add(std::sqrt(of_error));
  return true;
}

void ValueDifferences::AddAnyNumbers(const std::byte* first, const std::byte* second,
                                     std::size_t count) {
  std::array<Number, kBlockNumbers> a;
  std::array<Number, kBlockNumbers> b;
  ReadNumbers(first_, first, {a.data(), count});
  ReadNumbers(second_, second, {b.data(), count});

  for (std::size_t i = 0; i < count; ++i) {
    const bool is_finite = std::isfinite(a[i].value);
    if (is_finite) squares_of_first_.Add(a[i].value);
    if (IsSameNumber(a[i], b[i])) continue;

    // Where long double is wider than double, the difference of any two integers is exact in it.
    const auto error = static_cast<double>((static_cast<long double>(a[i].value) - b[i].value) +
                                           (a[i].rest - b[i].rest));
    const double distance = std::isnan(error) ? HUGE_VAL : std::abs(error);
    const bool is_close = !tolerance_.is_zero() && is_finite && std::isfinite(b[i].value) &&
                          distance <= tolerance_.Around(b[i].value);
    count_ += is_close ? 0 : 1;
    largest_ = std::max(largest_, distance);
    if (is_finite) squares_of_error_.Add(distance);
  }
}

}  // namespace loadcombine
