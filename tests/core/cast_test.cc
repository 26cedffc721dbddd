// Expected bits are NumPy's. tests/core/test_cast.py compares far more inputs with it.
#include "core/cast/cast.h"

#include "tests/support/support.h"

namespace loadcombine {
namespace {

using Halves = std::vector<std::uint16_t>;

template <typename T>
Halves Cast(DataType dtype, Fp16 rule, const std::vector<T>& values) {
  Halves halves(values.size());
  Conversion::For(dtype, rule)
      ->Apply(reinterpret_cast<const std::byte*>(values.data()),
              reinterpret_cast<std::byte*>(halves.data()), values.size());
  return halves;
}

TEST(HalfVariants, RoundToNearestEvenAtAnyAlignmentAndLength) {
  const std::vector<std::pair<std::uint32_t, std::uint16_t>> cases = {
      {0x3f801000, 0x3c00}, {0x3f803000, 0x3c02}, {0x3f801fff, 0x3c01}, {0x33000001, 0x0001},
      {0x33c00000, 0x0002}, {0x477fe001, 0x7bff}, {0x477ff000, 0x7c00}, {0x18800000, 0x0000},
      {0x80000000, 0x8000}, {0xff800000, 0xfc00}, {0x33000000, 0x0000}};
  for (const HalfVariant& variant : HalfVariants()) {
    std::string from = "x";
    std::string expected = "x";
    for (std::size_t count = 0; count < 50; ++count) {
      std::string to(expected.size() + 1, 'x');
      variant.cast(reinterpret_cast<const std::byte*>(&from[1]),
                   reinterpret_cast<std::byte*>(&to[1]), count);
      ASSERT_EQ(to, expected + "x") << variant.name;
      from += U32(cases[count % cases.size()].first);
      expected += BytesOf(Halves{cases[count % cases.size()].second});
    }
  }
}

TEST(Conversion, RoundsFloat64TwiceOnlyUnderPaddlesRule) {
  const std::vector<double> just_over_a_tie = {1 + 0x1p-11 + 0x1p-30};
  EXPECT_EQ(Cast(DataType::kFloat64, Fp16::kLikePaddle, just_over_a_tie), Halves{0x3c00});
  EXPECT_EQ(Cast(DataType::kFloat64, Fp16::kFloating, just_over_a_tie), Halves{0x3c01});
  EXPECT_EQ(Cast<double>(DataType::kFloat64, Fp16::kFloating,
                         {1 + 0x3p-11 - 0x1p-30, 65520 - 1e-9, 1e300, -1e-300, 0x1p-25 + 0x1p-70}),
            (Halves{0x3c01, 0x7bff, 0x7c00, 0x8000, 0x0001}));
}

TEST(Conversion, CastsIntegersOnlyUnderPaddlesRule) {
  EXPECT_EQ(Cast<std::int64_t>(DataType::kInt64, Fp16::kLikePaddle, {-3, 2049, 70000}),
            (Halves{0xc200, 0x6800, 0x7c00}));
  EXPECT_EQ(Cast<std::uint8_t>(DataType::kBool, Fp16::kLikePaddle, {0, 1, 2}),
            (Halves{0, 0x3c00, 0x3c00}));
  for (const DataType dtype : AllDataTypes()) {
    EXPECT_EQ(Conversion::For(dtype, Fp16::kFloating)->to(),
              IsFloating(dtype) ? DataType::kFloat16 : dtype);
  }
}

}  // namespace
}  // namespace loadcombine
