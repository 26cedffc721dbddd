// Tests of serialization round trips, written with loadcombine::testing.
#include <loadcombine/loadcombine.h>
#include <loadcombine/testing/conformance.h>
#include <loadcombine/testing/matchers.h>

using namespace loadcombine;
using namespace loadcombine_testing;

// Put your own context here.
using MyContext = CPUContext;

TEST(MyModel, SurvivesASaveAndALoad) {
  std::mt19937_64 random(1);
  EXPECT_THAT(RandomModel(random), RoundTrips(MyContext()));
}

// Put your own serializer here.
std::string MySerialize(const DenseTensor& tensor) {
  const std::vector<ValueRef> values = {&tensor};
  return SaveToMemory(values).value();
}

TEST(MySerializer, KeepsEveryBitOfSpecialFloats) {
  const DenseTensor expected = SpecialFloats(DataType::kFloat32);

  DenseTensor actual;
  const absl::Status status =
      LoadCombineKernel<float>(CPUContext(), MySerialize(expected), /*load_as_fp16=*/false,
                               /*model_from_memory=*/true, {&actual});
  ASSERT_TRUE(status.ok()) << status.message();
  EXPECT_THAT(actual, TensorEq(expected));
}

TEST(MySerializer, NoTruncatedFileLoads) {
  std::mt19937_64 random(3);
  const std::string file = MySerialize(RandomTensor(random, DataType::kInt64, {2, 3}));

  for (std::size_t size = 1; size < file.size(); ++size) {
    DenseTensor output;
    const absl::Status status =
        LoadCombineKernel<float>(CPUContext(), file.substr(0, size), /*load_as_fp16=*/false,
                                 /*model_from_memory=*/true, {&output});
    EXPECT_EQ(ErrorKindOf(status), ErrorKind::kTruncated) << size << " bytes";
    EXPECT_FALSE(output.initialized());
  }
}

TEST(MyModel, IsCloseAfterACastToFloat16) {
  std::mt19937_64 random(2);
  const NamedValues model =
      RandomModel(random, {.dtypes = {DataType::kFloat32}, .elements = Elements::kSmall});
  const std::string file =
      SaveToMemory(RefsTo(model.values), {.dtype = DataType::kFloat16}).value();

  const MyContext context;
  const auto loaded =
      Load(OpenModel(OpenMemory(file)).value(), {.device = context, .dtype = DataType::kFloat32});
  EXPECT_THAT(loaded, ValuesNear(model, {.atol = 1e-3}, context));
}

INSTANTIATE_TYPED_TEST_SUITE_P(My, DeviceConformance, MyContext);

// Store the bytes where your own source reads them.
struct MySourceTraits {
  static std::shared_ptr<ByteSource> Open(const std::string& bytes) { return OpenMemory(bytes); }
};
INSTANTIATE_TYPED_TEST_SUITE_P(My, SourceConformance, MySourceTraits);
