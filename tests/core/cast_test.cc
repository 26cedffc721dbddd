// Expected bits are NumPy's. tests/core/test_cast.py compares far more inputs with it.
#include "core/cast/cast.h"

#include <cstdlib>

#include "core/cast/numbers.h"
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
  for (const auto& variant : HalfVariants().usable()) {
    std::string from = "x";
    std::string expected = "x";
    for (std::size_t count = 0; count < 50; ++count) {
      std::string to(expected.size() + 1, 'x');
      variant.run(reinterpret_cast<const std::byte*>(&from[1]),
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

TEST(Conversion, ToFloat16AgreesWithTheScalarCode) {
  std::mt19937_64 random(3);
  constexpr std::size_t kCount = 1 << 16;
  const std::string input = RandomBytes(random, kCount * sizeof(double));
  const auto* from = reinterpret_cast<const std::byte*>(input.data());
  const auto is_nan = [](std::uint16_t bits) { return (bits & 0x7fff) > 0x7c00; };
  for (const DataType dtype : AllDataTypes()) {
    if (!IsFloating(dtype)) continue;
    Halves fast(kCount);
    Halves scalar(kCount);
    EXPECT_EQ(Conversion::For(dtype, DataType::kFloat16)
                  ->Apply(from, reinterpret_cast<std::byte*>(fast.data()), kCount),
              CastFloats(dtype, from, DataType::kFloat16,
                         reinterpret_cast<std::byte*>(scalar.data()), kCount));
    for (std::size_t i = 0; i < kCount; ++i)
      ASSERT_TRUE(fast[i] == scalar[i] || (is_nan(fast[i]) && is_nan(scalar[i]))) << NameOf(dtype);
  }
}

TEST(Conversion, BetweenTwoTypesNeedsBothToBeFloating) {
  EXPECT_TRUE(Conversion::For(DataType::kInt8, DataType::kInt8)->is_copy());
  EXPECT_TRUE(Fails(Conversion::For(DataType::kInt8, DataType::kFloat16), Code::kUnimplemented));
  EXPECT_TRUE(Fails(Conversion::For(DataType::kFloat32, DataType::kInt32), Code::kUnimplemented));
}

TEST(Numbers, HoldLargeIntegersExactly) {
  const auto read = [](DataType dtype, std::uint64_t bits) {
    Number number;
    ReadNumbers(dtype, reinterpret_cast<const std::byte*>(&bits), {&number, 1});
    return std::pair(number.value, number.rest);
  };
  EXPECT_EQ(read(DataType::kUInt64, UINT64_MAX), std::pair(0x1p64, -1.0));
  EXPECT_EQ(read(DataType::kInt64, UINT64_MAX), std::pair(-1.0, 0.0));
  EXPECT_EQ(read(DataType::kInt64, (1ULL << 53) + 1), std::pair(0x1p53, 1.0));
  EXPECT_EQ(read(DataType::kInt64, (1ULL << 63) + 3), std::pair(-0x1p63, 3.0));
}

TEST(CpuDispatch, TakesTheFirstVariantUnlessOneIsForced) {
  const auto dispatch = [](const char* forced) {
    setenv("TEST_VARIANT", forced, 1);
    return CpuDispatch<int>("TEST_VARIANT", {{"wide", 1}, {"narrow", 2}});
  };
  EXPECT_EQ(dispatch("").chosen()->run, 1);
  EXPECT_EQ(dispatch("narrow").chosen()->run, 2);
  EXPECT_EQ(dispatch("other").chosen(), nullptr);
  EXPECT_EQ(dispatch("other").ErrorMessage(),
            "TEST_VARIANT is other, but this CPU runs only: wide narrow");
  unsetenv("TEST_VARIANT");
}

}  // namespace
}  // namespace loadcombine
