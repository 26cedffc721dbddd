#include "convert/compare/sum_of_squares.h"

#include <gtest/gtest.h>

#include <cmath>

namespace loadcombine {
namespace {

// 3, 4 and 5 are the sides of a right triangle. At some scales the two shorter are summed apart.
TEST(SumOfSquares, IsRightAtEveryScaleOfADouble) {
  for (int exponent = -1074; exponent <= 1021; ++exponent) {
    SumOfSquares sides;
    sides.Add(std::ldexp(3, exponent));
    sides.Add(std::ldexp(-4, exponent));
    SumOfSquares unit;
    unit.Add(std::ldexp(1, exponent));
    ASSERT_DOUBLE_EQ(sides.RootOfRatioTo(unit), 5) << exponent;
  }
}

}  // namespace
}  // namespace loadcombine
