// Expected bits are NumPy's, or follow from IEEE 754. tests/core/test_cast.py compares far more
// inputs with NumPy and ml_dtypes.
#include "core/cast/cast.h"

#include <cfenv>
#include <cmath>
#include <cstdlib>

#include "core/cast/numbers.h"
#include "tests/support/support.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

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

TEST(CastVariants, RoundToNearestEvenAtAnyAlignmentAndLength) {
  const std::vector<std::pair<std::uint32_t, std::uint16_t>> cases = {
      {0x3f801000, 0x3c00}, {0x3f803000, 0x3c02}, {0x3f801fff, 0x3c01}, {0x33000001, 0x0001},
      {0x33c00000, 0x0002}, {0x477fe001, 0x7bff}, {0x477ff000, 0x7c00}, {0x18800000, 0x0000},
      {0x80000000, 0x8000}, {0xff800000, 0xfc00}, {0x33000000, 0x0000}};
  for (const auto& variant : CastVariants().usable()) {
    std::string from = "x";
    std::string expected = "x";
    for (std::size_t count = 0; count < 50; ++count) {
      std::string to(expected.size() + 1, 'x');
      RunCast(variant.run(DataType::kFloat32, DataType::kFloat16),
              reinterpret_cast<const std::byte*>(&from[1]), reinterpret_cast<std::byte*>(&to[1]),
              count);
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

// Random bytes have NaNs and overflows, and the count leaves a tail after the last vector.
TEST(CastVariants, AgreeOnEveryPairAtAnyAlignment) {
  std::mt19937_64 random(3);
  constexpr std::size_t kCount = 4099;
  const std::string input = RandomBytes(random, kCount * sizeof(double) + 1);
  const auto run = [&](CastFunction cast) {
    std::string output(input.size() + 1, 'x');
    const std::size_t overflows = RunCast(cast, reinterpret_cast<const std::byte*>(&input[1]),
                                          reinterpret_cast<std::byte*>(&output[1]), kCount);
    return std::pair(output, overflows);
  };
  for (const DataType from : AllDataTypes()) {
    for (const DataType to : AllDataTypes()) {
      const CastFunction portable = CastVariants().usable().back().run(from, to);
      ASSERT_EQ(portable != nullptr, from != to && IsFloating(from) && IsFloating(to));
      if (portable == nullptr) continue;
      for (const auto& variant : CastVariants().usable()) {
        EXPECT_TRUE(run(variant.run(from, to)) == run(portable))
            << NameOf(from) << " to " << NameOf(to) << " by " << variant.name;
      }
    }
  }
}

// Around each tie between two neighbouring values, by a step that a float32 would lose.
TEST(Conversion, RoundsFloat64OnceToEachSmallType) {
  struct Type {
    DataType dtype;
    int fraction, min_exponent, largest;
  };
  for (const Type type :
       {Type{DataType::kBFloat16, 7, -126, 0x7f7f}, Type{DataType::kFloat16, 10, -14, 0x7bff},
        Type{DataType::kFloat8E5M2, 2, -14, 0x7b}, Type{DataType::kFloat8E4M3FN, 3, -6, 0x7e}}) {
    std::vector<double> values;
    std::string expected;
    for (int bits = 0; bits <= type.largest; ++bits) {
      const int binade = std::max(bits >> type.fraction, 1) - 1;
      const double tie = std::ldexp(bits - (binade << type.fraction) + 0.5,
                                    binade + type.min_exponent - type.fraction);
      values.insert(values.end(), {std::nextafter(tie, 0), tie, std::nextafter(tie, HUGE_VAL)});
      for (const int result : {bits, bits + bits % 2, bits + 1})
        expected += U32(result).substr(0, SizeOf(type.dtype));
    }

    std::string found(expected.size(), 'x');
    const std::size_t overflows =
        Conversion::For(DataType::kFloat64, type.dtype)
            ->Apply(reinterpret_cast<const std::byte*>(values.data()),
                    reinterpret_cast<std::byte*>(found.data()), values.size());
    EXPECT_TRUE(found == expected) << NameOf(type.dtype);
    EXPECT_EQ(overflows, 1 + type.largest % 2) << NameOf(type.dtype);
  }
}

TEST(Conversion, NeitherUsesNorChangesTheFloatingPointMode) {
  const std::vector<double> doubles = {1 + 0x1p-11 + 0x1p-30};
  const std::vector<std::uint16_t> subnormal = {1};
  double widened = 0;

  std::fenv_t saved;
  std::fegetenv(&saved);
  std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
  constexpr unsigned kFlushes = 0x8040;
  _mm_setcsr(_mm_getcsr() | kFlushes);
#endif
  const Halves halves = Cast(DataType::kFloat64, Fp16::kLikePaddle, doubles);
  Conversion::For(DataType::kBFloat16, DataType::kFloat64)
      ->Apply(reinterpret_cast<const std::byte*>(subnormal.data()),
              reinterpret_cast<std::byte*>(&widened), 1);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
#if defined(__x86_64__)
  EXPECT_EQ(_mm_getcsr() & kFlushes, kFlushes);
#endif
  std::fesetenv(&saved);
  std::fesetround(FE_TONEAREST);  // Under Wine, fesetenv does not restore the rounding of SSE.

  EXPECT_EQ(halves, Halves{0x3c00});
  EXPECT_EQ(widened, 0x1p-133);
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
    SetVariable("TEST_VARIANT", forced);
    return CpuDispatch<int>("TEST_VARIANT", {{"wide", 1}, {"narrow", 2}});
  };
  EXPECT_EQ(dispatch("").chosen()->run, 1);
  EXPECT_EQ(dispatch("narrow").chosen()->run, 2);
  EXPECT_EQ(dispatch("other").chosen(), nullptr);
  EXPECT_EQ(dispatch("other").ErrorMessage(),
            "TEST_VARIANT is other, but this CPU runs only: wide narrow");
  SetVariable("TEST_VARIANT", "");
}

}  // namespace
}  // namespace loadcombine
