// What LoadMode::kMap maps, reports and verifies, and each tensor's own cast.
#include "tests/support/support.h"

namespace loadcombine {
namespace {

std::vector<std::pair<std::size_t, std::string_view>> CopiedOf(const Loaded& loaded) {
  std::vector<std::pair<std::size_t, std::string_view>> copied;
  for (const CopiedTensor& tensor : loaded.copied) copied.emplace_back(tensor.index, tensor.reason);
  return copied;
}

TEST(MapReport, NamesEachCopiedTensorAndWhy) {
  using testing::ElementsAre;
  using testing::Pair;
  // A vector's header has 24 bytes here, and a matrix's 26.
  const std::string file =
      FloatRecord({1, 2}) + DenseRecord(DataType::kInt8, {2, 2}, "abcd") + FloatRecord({3});
  const TempFolder folder;
  const std::string path = folder.Write("w", file);
  constexpr std::string_view kUnaligned = "it is not aligned in the file";

  EXPECT_THAT(CopiedOf(Load(path, {.mode = LoadMode::kMap}).value()),
              ElementsAre(Pair(0, kUnaligned), Pair(1, kUnaligned), Pair(2, kUnaligned)));
  LoadOptions options{.mode = LoadMode::kMap, .map_alignment = 1};
  const Loaded loaded = Load(path, options).value();
  EXPECT_THAT(CopiedOf(loaded), ElementsAre(Pair(2, kUnaligned)));
  EXPECT_EQ(loaded.mapped_bytes, 12);
  EXPECT_EQ(SaveToMemory(RefsTo(loaded.values)).value(), file);
  EXPECT_THAT(CopiedOf(Load(Model{{{OpenMemory(file)}}}, options).value()).at(1).second,
              testing::HasSubstr("that can be mapped"));

  options.dtype = DataType::kFloat16;
  options.selection = {{{"0", "1"}}, {0, 2, {{"1", 1}}}};
  EXPECT_THAT(CopiedOf(Load(path, options).value()),
              ElementsAre(Pair(0, "it is cast"), Pair(1, "it is a slice with gaps")));
  EXPECT_TRUE(Load(path).value().copied.empty());
}

TEST(MapVerification, FindsAChangedByteAnywhereInATensorOrAShard) {
  constexpr std::int64_t kBytes = (5 << 20) + 300;
  const std::vector<Value> values = {
      DenseTensor::FromValues({kBytes}, std::vector<std::int8_t>(kBytes, 5)).value()};
  const std::string file = SaveToMemory(RefsTo(values), {.index = Index()}).value();
  const TempFolder folder;
  for (const int ranks : {1, 3}) {
    const std::int64_t size = (kBytes + 1) / ranks - (ranks == 1 ? 1 : 0);
    const std::int64_t begin = ranks == 1 ? 0 : (kBytes + 2) / 3;
    LoadOptions options{.mode = LoadMode::kMap,
                        .selection = {{}, {ranks / 2, ranks, {{"0", 0}}}},
                        .map_alignment = 1,
                        .verify_mapped = true};
    const Loaded loaded = Load(folder.Write("whole", file), options).value();
    EXPECT_EQ(loaded.mapped_bytes, size);
    EXPECT_EQ(loaded.checked_bytes, size);

    for (const std::int64_t at : {begin, begin + size / 2, begin + size - 1}) {
      std::string damaged = file;
      damaged[file.size() - kBytes + at] ^= 1;
      const std::string path = folder.Write("damaged", damaged);
      options.verify_mapped = true;
      EXPECT_TRUE(Fails(Load(path, options), Code::kDataLoss, {"record 0", "checksum"})) << at;
      options.verify_mapped = false;
      EXPECT_EQ(Load(path, options).value().checked_bytes, 0);
    }
  }
}

TEST(OwnDtype, OverridesKeepDtypeWhichOverridesDtype) {
  const std::string one = FloatRecord({1});
  const std::string file = one + one + one;
  const Model model{{{OpenMemory(file)}}};
  LoadOptions options{.dtype = DataType::kBFloat16, .keep_dtype = {"[12]"}};
  options.dtype_for = [](const Record& record) {
    return record.number == 2 ? std::optional(DataType::kFloat64) : std::nullopt;
  };
  const Loaded loaded = Load(model, options).value();
  EXPECT_EQ(SaveToMemory(RefsTo(loaded.values)).value(),
            DenseRecord(DataType::kBFloat16, {1}, "\x80\x3f") + one +
                DenseRecord(DataType::kFloat64, {1}, BytesOf<double>({1})));

  options.keep_dtype = {"typo"};
  EXPECT_TRUE(Fails(Load(model, options), Code::kNotFound, {"typo"}));
  EXPECT_TRUE(Fails(Load(model, {.dtype_for = [](const Record&) { return DataType::kInt8; }}),
                    Code::kUnimplemented, {"record 0", "no cast"}));
}

}  // namespace
}  // namespace loadcombine
