// A sum of squares that neither overflows nor underflows, whatever doubles it is given.
#pragma once

#include <cmath>

namespace loadcombine {

// Blue's algorithm, as in BLAS's nrm2: very large and very small numbers are scaled, and summed
// apart. A long double would not do, since on Apple's CPUs it is a double.
class SumOfSquares {
 public:
  void Add(double number) {
    const double size = std::abs(number);
    if (size > kLarge) {
      large_ += Square(size / kScale);
    } else if (size < 1 / kLarge) {
      small_ += Square(size * kScale);
    } else {
      medium_ += Square(size);
    }
  }

  bool is_zero() const { return large_ == 0 && medium_ == 0 && small_ == 0; }

  // The square root of this sum divided by the other.
  double RootOfRatioTo(const SumOfSquares& other) const {
    const ScaledRoot above = Root();
    const ScaledRoot below = other.Root();
    return std::ldexp(above.value / below.value, above.exponent - below.exponent);
  }

 private:
  static constexpr double kLarge = 0x1p400;
  static constexpr double kScale = 0x1p600;
  static constexpr int kScaleExponent = 600;

  struct ScaledRoot {
    double value;
    int exponent;  // Of a power of two, which multiplies the value.
  };

  static double Square(double number) { return number * number; }

  ScaledRoot Root() const {
    if (large_ > 0)
      return {std::hypot(std::sqrt(large_), std::sqrt(medium_) / kScale), kScaleExponent};
    if (medium_ > 0) return {std::hypot(std::sqrt(medium_), std::sqrt(small_) / kScale), 0};
    return {std::sqrt(small_), -kScaleExponent};
  }

  double large_ = 0;
  double medium_ = 0;
  double small_ = 0;
};

}  // namespace loadcombine
