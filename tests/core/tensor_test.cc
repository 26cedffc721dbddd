#include "loadcombine/core/eigen_views.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

TEST(DataType, HasPaddlesCodesAndNumPysNames) {
  const std::vector<std::tuple<int, std::string_view, std::size_t>> expected = {
      {0, "bool", 1},           {1, "int16", 2},        {2, "int32", 4},
      {3, "int64", 8},          {4, "float16", 2},      {5, "float32", 4},
      {6, "float64", 8},        {20, "uint8", 1},       {21, "int8", 1},
      {22, "bfloat16", 2},      {23, "complex64", 8},   {24, "complex128", 16},
      {32, "float8_e4m3fn", 1}, {33, "float8_e5m2", 1}, {36, "uint16", 2},
      {37, "uint32", 4},        {38, "uint64", 8}};
  EXPECT_EQ(AllDataTypes().size(), expected.size());
  for (const auto& [code, name, size] : expected) {
    const DataType dtype = DataTypeFromCode(code).value();
    EXPECT_EQ(NameOf(dtype), name);
    EXPECT_EQ(SizeOf(dtype), size);
    EXPECT_EQ(DataTypeFromName(name), dtype);
    EXPECT_EQ(IsFloating(dtype), name.find("float") != std::string_view::npos);
  }
  EXPECT_EQ(DataTypeFromCode(256 + 5), std::nullopt);
  EXPECT_EQ(DataTypeFromName("float"), std::nullopt);
}

TEST(Shape, ScalarsHaveOneElementAndEmptyTensorsNone) {
  EXPECT_EQ(ByteSize(DataType::kFloat64, {}).value(), 8);
  EXPECT_EQ(ByteSize(DataType::kFloat64, {3, 0, 2}).value(), 0);
  EXPECT_TRUE(Fails(ByteSize(DataType::kInt8, {0, 1LL << 40, 1LL << 40}), Code::kInvalidArgument));
}

TEST(Shape, LoDMustDivideTheRows) {
  ASSERT_OK(CheckLoD({{0, 2, 3}, {0, 1, 1, 5}}, {5, 2}));
  ASSERT_OK(CheckLoD({{}}, {5}));
  for (const LoD& bad : {LoD{{1, 5}}, LoD{{0, 6, 5}}, LoD{{0, 4}}, LoD{{0, 2}, {0, 5}}}) {
    EXPECT_TRUE(Fails(CheckLoD(bad, {5}), Code::kInvalidArgument, {"LoD level 0"}));
  }
}

TEST(Buffer, IsReleasedOnceWhenTheLastTensorGoes) {
  int releases = 0;
  float storage = 7;
  DenseTensor copy;
  {
    const Buffer buffer(&storage, sizeof(storage), [&](void*) { ++releases; });
    copy = DenseTensor::FromBuffer(DataType::kFloat32, {1}, buffer).value();
  }
  EXPECT_EQ(releases, 0);
  EXPECT_EQ(copy.values<float>()->front(), 7);
  copy = DenseTensor();
  EXPECT_EQ(releases, 1);
  EXPECT_FALSE(copy.initialized());
}

TEST(DenseTensor, RefusesBytesThatDoNotFitItsShape) {
  EXPECT_TRUE(Fails(DenseTensor::FromValues<float>({3}, {1, 2}), Code::kInvalidArgument, {"12"}));
  EXPECT_TRUE(Fails(DenseTensor::FromBuffer(DataType::kInt8, {1}, {}), Code::kInvalidArgument));
  EXPECT_TRUE(DenseTensor::FromBuffer(DataType::kInt8, {0}, {})->initialized());
  EXPECT_TRUE(Fails(DenseTensor::FromBuffer(DataType::kInt8, Shape(65, 0), {}),
                    Code::kUnimplemented, {"rank 65"}));
  EXPECT_TRUE(Fails(DenseTensor::FromBuffer(DataType::kInt8, {0}, {}, {}, {{0, 1}}),
                    Code::kInvalidArgument, {"LoD"}));
  EXPECT_TRUE(
      Fails(DenseTensor::FromValues<float>({-1}, {}), Code::kFailedPrecondition, {"negative"}));
  EXPECT_EQ(DenseTensor().nbytes(), 0);
}

TEST(DenseTensor, GivesValuesOnlyWhereTheyCanBeRead) {
  alignas(4) std::array<char, 8> bytes{};
  const auto wrap = [&](std::size_t offset, const Place& place) {
    return DenseTensor::FromBuffer(DataType::kFloat32, {1}, Buffer::Borrow(&bytes[offset], 4),
                                   place)
        .value();
  };
  EXPECT_TRUE(Fails(wrap(0, {}).values<int>(), Code::kInvalidArgument, {"float32", "int32"}));
  EXPECT_TRUE(Fails(wrap(1, {}).values<float>(), Code::kInvalidArgument, {"aligned"}));
  EXPECT_TRUE(Fails(wrap(0, {"npu", 1}).values<float>(), Code::kInvalidArgument, {"npu:1"}));
  EXPECT_TRUE(Fails(DenseTensor().values<float>(), Code::kInvalidArgument, {"initialised"}));
}

TEST(EigenViews, AreRowMajorAndShareThePayload) {
  DenseTensor tensor = DenseTensor::FromValues<float>({2, 3}, {1, 2, 3, 4, 5, 6}).value();
  const DenseTensor& readable = tensor;
  EXPECT_EQ(AsMatrix<float>(readable).value()(1, 0), 4);
  AsMatrix<float>(tensor).value()(0, 1) = 20;
  EXPECT_EQ(AsVector<float>(readable)->sum(), 39);
  EXPECT_EQ((AsTensor<float, 2>(readable).value()(0, 1)), 20);
  EXPECT_TRUE(Fails(AsTensor<float, 3>(tensor), Code::kInvalidArgument, {"[2, 3]"}));
  EXPECT_TRUE(Fails(AsVector<double>(tensor), Code::kInvalidArgument));
  for (const DenseTensor& other : {DenseTensor(), FloatTensor({1})}) {
    EXPECT_TRUE(Fails(AsMatrix<float>(other), Code::kInvalidArgument));
    EXPECT_TRUE(Fails(AsTensor<float, 2>(other), Code::kInvalidArgument));
  }
}

TEST(EigenViews, CoverHalfPrecision) {
  const DenseTensor half = LoadDense(FloatRecord({1.5, -2}), 1, /*fp16=*/true).value()[0];
  EXPECT_EQ(AsVector<Eigen::half>(half)->cast<float>().sum(), -0.5);
}

TEST(RawTensor, KeepsTheFirstTypeThatItIsGiven) {
  RawTensor raw;
  EXPECT_TRUE(raw.empty());
  *raw.GetMutable<std::string>() = "bytes";
  EXPECT_EQ(raw.GetMutable<Vocab>(), nullptr);
  EXPECT_EQ(*raw.Get<std::string>(), "bytes");
  raw.Clear();
  EXPECT_FALSE(raw.IsType<std::string>());
}

}  // namespace
}  // namespace loadcombine
