// What an index promises: no damage goes unseen, in whole loads and in parts of them.
#include "serialize/format/block_sums.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

std::string Indexed(const std::vector<Value>& values,
                    std::vector<std::optional<std::string>> names = {}) {
  return SaveToMemory(RefsTo(values), {.index = Index{std::move(names), {{"key", "value"}}}})
      .value();
}

Vocab ExactVocab(const Tokens& tokens) {
  Vocab vocab(VocabMode::kByteExact);
  for (const auto& [token, id] : tokens) vocab.Add(token, id);
  return vocab;
}

absl::StatusOr<Loaded> LoadBytes(const std::string& file, const LoadOptions& options = {}) {
  const absl::StatusOr<Model> model = OpenModel(OpenMemory(file));
  return model.ok() ? Load(*model, options) : model.status();
}

std::vector<std::vector<Value>> SmallModels() {
  const DenseTensor with_lod = DenseTensor::FromValues<int>({2}, {0, 0}, {{0, 1, 2}}).value();
  return {
      {FloatTensor({1, 2})},
      {FloatTensor({})},
      {ExactVocab({})},
      {ExactVocab({{"\u00e9", 0}})},
      {SelectedRows{{3}, 5, FloatTensor({1})}},
      {ExactVocab({{"a", 1}, {"", 2}}), with_lod, ExactVocab({}),
       FloatTensor(std::vector<float>(20))},
  };
}

// Verify must fail, unless the names, the metadata and every value come out as they were.
TEST(IndexedFile, NoFlippedBitAndNoCutGoesUnseen) {
  for (const std::vector<Value>& values : SmallModels()) {
    std::vector<std::optional<std::string>> names;
    while (names.size() < values.size()) names.emplace_back("name" + std::to_string(names.size()));
    const std::string whole = Indexed(values, names);
    const std::vector<Record> records = LoadBytes(whole).value().records;
    const auto verify = [](const std::string& file) {
      return Verify(OpenModel(OpenMemory(file)).value());
    };
    for (std::size_t size = 0; size < whole.size(); ++size)
      ASSERT_FALSE(verify(whole.substr(0, size)).ok()) << size;

    for (std::size_t bit = 0; bit < whole.size() * 8; ++bit) {
      std::string file = whole;
      const std::size_t at = bit / 8;
      file[at] = static_cast<char>(file[at] ^ 1 << bit % 8);
      const absl::StatusOr<Loaded> verified = verify(file);
      ASSERT_EQ(LoadBytes(file).ok(), verified.ok()) << bit;
      if (verified.ok()) {
        const Loaded loaded = LoadBytes(file).value();
        Index found{{}, *loaded.records.at(0).seal->metadata};
        for (const Record& record : loaded.records) found.names.push_back(record.name);
        ASSERT_EQ(SaveToMemory(RefsTo(loaded.values), {.index = found}).value(), whole);
      }
      for (const Record& hit : records) {
        if (at < hit.offset || at >= hit.offset + hit.bytes ||
            hit.kind == RecordKind::kSelectedRows)
          continue;
        ASSERT_THAT(std::string(verified.status().message()),
                    testing::HasSubstr("(" + *hit.name + ")"))
            << bit;
      }
    }
  }
}

class LargeIndexedFile : public testing::Test {
 protected:
  static constexpr std::int64_t kRows = 1301;
  static constexpr std::int64_t kColumns = 1000;

  std::mt19937_64 random_{1};
  const std::string payload_ = RandomBytes(random_, kRows* kColumns * 4);
  const std::vector<Value> values_ = {FloatTensor({1}),
                                      DenseTensor::FromBytes(DataType::kFloat32, {kRows, kColumns},
                                                             std::as_bytes(std::span(payload_)))
                                          .value()};
  std::string file_ = Indexed(values_, {"bias", "weights"});
  const std::size_t start_ = file_.size() - payload_.size();
  const TempFolder folder_;
};

TEST_F(LargeIndexedFile, EveryRouteChecksEveryPartOfAPayload) {
  // Both ends, and both sides of a block that two chunks share.
  for (const std::size_t at :
       {std::size_t{0}, std::size_t{(2 << 20) - 65}, std::size_t{(2 << 20) - 64},
        std::size_t{3'000'000}, payload_.size() - 1}) {
    for (const Route route : kRoutes) {
      for (const bool fp16 : {false, true}) {
        std::vector<RawTensor> out = OutputsFor("dd");
        file_[start_ + at] ^= 4;
        EXPECT_TRUE(
            Fails(LoadVia(route, file_, out, fp16), Code::kDataLoss,
                  {"(weights)", "from offset " + std::to_string(start_ + at / 16384 * 16384)}));
        EXPECT_TRUE(out[0].empty());
        file_[start_ + at] ^= 4;
      }
    }
  }
  for (const Route route : kRoutes) {
    std::vector<RawTensor> out = OutputsFor("dd");
    ASSERT_OK(LoadVia(route, file_, out));
    EXPECT_TRUE(PayloadOf(*out[1].Get<DenseTensor>()) == payload_);
  }
}

TEST_F(LargeIndexedFile, OnlyWhatIsCopiedIsChecked) {
  file_[start_ + 2'000'000] ^= 1;  // Row 500.
  const Model model = OpenModel(folder_.Write("w", file_)).value();
  const Record weights = BuildIndex(model).value()[1];
  const auto load_slice = [&](const std::vector<Range>& ranges) {
    return LoadRecords({Slice(weights, ranges).value()});
  };
  EXPECT_EQ(load_slice({{0, 490}}).value().checked_bytes, 490 * kColumns * 4);
  EXPECT_TRUE(Fails(load_slice({{500, 501}, {0, 1}}), Code::kDataLoss));
  EXPECT_TRUE(Fails(load_slice({{0, kRows}, {0, 1}}), Code::kDataLoss));
  ASSERT_OK(Load(model, {.selection = {.only = {{"bias"}}}}));
  EXPECT_EQ(Load(model, {.check_sums = false}).value().checked_bytes, 0);
  EXPECT_EQ(Load(model, {.mode = LoadMode::kMap}).value().checked_bytes, 0);
  EXPECT_TRUE(
      Fails(Load(model, {.fp16 = Fp16::kFloating, .mode = LoadMode::kMap}), Code::kDataLoss));
  EXPECT_TRUE(Fails(Verify(model, {.mode = LoadMode::kMap, .check_sums = false}), Code::kDataLoss));
}

TEST_F(LargeIndexedFile, MappedTensorsArePrivateAndOutliveTheirFile) {
  const std::string path = folder_.Write("w", file_);
  const auto map = [&] {
    const Loaded loaded = Load(path, {.mode = LoadMode::kMap}).value();
    EXPECT_EQ(loaded.mapped_bytes, payload_.size() + 4);
    return std::get<DenseTensor>(loaded.values[1]);
  };
  DenseTensor written = map();
  const DenseTensor untouched = map();
  written.data()[0] ^= std::byte{1};
  EXPECT_TRUE(folder_.Read("w") == file_);
  ASSERT_OK(Save(RefsTo({&values_[0], 1}), path));
  EXPECT_TRUE(PayloadOf(untouched) == payload_);
  EXPECT_NE(written.data()[0], untouched.data()[0]);
}

TEST(Mapping, CopiesWhatIsMisalignedOrNotInAFile) {
  // The first payload is at offset 24, and the second at 64.
  const std::string file = FloatRecord({1, 2, 3, 4}) + FloatRecord({5});
  const TempFolder folder;
  const Loaded loaded = Load(folder.Write("w", file), {.mode = LoadMode::kMap}).value();
  EXPECT_EQ(loaded.mapped_bytes, 4);
  EXPECT_EQ(SaveToMemory(RefsTo(loaded.values)).value(), file);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(std::get<DenseTensor>(loaded.values[0]).data()) % 64,
            0);
  EXPECT_EQ(LoadBytes(file, {.mode = LoadMode::kMap}).value().mapped_bytes, 0);
}

TEST(IndexedFile, AVocabularyKeepsItsModeUnlessTheCallerHasOne) {
  const std::string file = Indexed({ExactVocab({{"\u00e9", 7}})});
  const auto key_with = [&](const LoadOptions& options) {
    return std::wstring(
        std::get<Vocab>(LoadBytes(file, options).value().values[0]).entries()[0].token);
  };
  EXPECT_EQ(key_with({}), L"\u00e9");
  EXPECT_EQ(key_with({.vocab_mode = VocabMode::kNfd}), L"e\u0301");
  Vocab as_paddle;
  ASSERT_OK(LoadCombineVocabKernel<float>(CPUContext(), file, false, true, {&as_paddle}));
  EXPECT_EQ(as_paddle.Find(L"e\u0301"), 7);
  EXPECT_TRUE(as_paddle.size() == 1 && as_paddle.dropped().empty());
}

TEST(IndexedFile, NamesWithoutAProgramOnlyCatchAWrongOrder) {
  const std::string file = Indexed({FloatTensor({1}), FloatTensor({2})}, {"w", "b"});
  const auto load_as = [&](const std::string& first, const std::string& second) {
    return Load(
        Model{{{OpenMemory(file), std::vector<RecordSpec>{{.name = first}, {.name = second}}}}});
  };
  ASSERT_OK(load_as("w_0", "b_0"));
  EXPECT_TRUE(Fails(load_as("b", "w"), Code::kInvalidArgument, {"(w)", "where b is expected"}));
}

TEST(IndexedFile, CannotBeSavedWithNamesThatDoNotFit) {
  const std::vector<Value> values = {FloatTensor({1}), FloatTensor({2})};
  const auto save = [&](const Index& index) {
    return SaveToMemory(RefsTo(values), {.index = index});
  };
  EXPECT_TRUE(Fails(save({{"a"}}), Code::kInvalidArgument, {"1 name for 2 values"}));
  EXPECT_TRUE(Fails(save({{"a", "a"}}), Code::kInvalidArgument, {"named \"a\""}));
  EXPECT_TRUE(Fails(save({{"1", std::nullopt}}), Code::kInvalidArgument, {"named \"1\""}));
  EXPECT_TRUE(Fails(SaveToMemory({}, {.index = Index{{}, {{"a", "b"}}}}), Code::kInvalidArgument));
}

}  // namespace
}  // namespace loadcombine
