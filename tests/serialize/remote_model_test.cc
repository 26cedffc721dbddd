// The bytes that reading ahead fetches. tests/python/test_read_ahead.py counts the round trips.
#include <chrono>
#include <thread>

#include "serialize/io/access_pattern.h"
#include "serialize/load/upcoming_records.h"
#include "serialize/model/index.h"
#include "tests/support/program_builder.h"
#include "tests/support/remote_tree.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

class RemoteModel : public testing::Test {
 protected:
  // Matrices of four rows, with the widths in turn, in "m.pdiparams" or a file for each.
  void Write(std::size_t count, const std::vector<std::int64_t>& widths, bool is_combined = true) {
    std::string parameters;
    for (std::size_t i = 0; i < count; ++i) {
      const std::int64_t width = widths[i % widths.size()];
      const std::string name = Cat("w", 100 + i);
      payloads_.push_back(RandomBytes(random_, 16 * width));
      const std::string record = DenseRecord(DataType::kFloat32, {4, width}, payloads_.back());
      file_ += record;
      if (!is_combined) folder_.Write(name, record);
      parameters += Cat(i > 0 ? "," : "", JsonParameter(name, Cat("[4,", width, "]")));
    }
    if (is_combined) folder_.Write("m.pdiparams", file_);
    folder_.Write("m.json", JsonProgram(parameters));
  }

  Model Open(const OpenOptions& options = {}) const {
    const bool is_combined = std::filesystem::exists(folder_ / "m.pdiparams");
    return OpenModel(folder_ / (is_combined ? "m.pdiparams" : "m.json"), options, store_).value();
  }

  void LookUp(const std::vector<Record>& records, LookupPredictor& predictor, std::size_t i) const {
    predictor.NoteLookup(i);
    const Loaded loaded = LoadRecords({records[i]}).value();
    EXPECT_TRUE(PayloadOf(std::get<DenseTensor>(loaded.values[0])) == payloads_[i]) << i;
  }

  // Whether the store sends this much while the caller does nothing.
  bool SendsByItself(std::uint64_t bytes) const {
    for (int i = 0; i < 20'000 && store_.counts().bytes < bytes; ++i)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return store_.counts().bytes >= bytes;
  }

  std::mt19937_64 random_{3};
  std::vector<std::string> payloads_;
  std::string file_;
  TempFolder folder_;
  CountingRemoteTree store_;
};

TEST_F(RemoteModel, AWholeLoadFetchesEachByteAboutOnce) {
  Write(24, {6000, 400'000 / 3, 9000});
  for (const bool has_program : {true, false}) {
    for (const std::uint64_t prefetch_bytes : {0, 4 << 20, 64 << 20}) {
      store_.counts().bytes = 0;
      const Model model = Open({.find_program = has_program, .prefetch_bytes = prefetch_bytes});
      const Loaded loaded = Load(model).value();
      EXPECT_TRUE(SaveToMemory(RefsTo(loaded.values)).value() == file_);
      EXPECT_LT(store_.counts().bytes, file_.size() * 11 / 10) << prefetch_bytes;
    }
  }
}

TEST_F(RemoteModel, AShardOfWideColumnsFetchesOnlyThose) {
  Write(2, {100'000});
  const Loaded whole = Load(Model{{{OpenMemory(file_)}}}).value();
  const std::string indexed = SaveToMemory(RefsTo(whole.values), {.index = Index()}).value();
  for (const std::string& file : {file_, indexed}) {
    const Model model =
        OpenModel(folder_.Write("w", file), {.find_program = false}, store_).value();
    store_.counts().bytes = 0;
    const Loaded loaded = Load(model, {.selection = {.sharding = {1, 2, {{"*", 1}}}}}).value();
    std::string expected;
    for (int row = 0; row < 4; ++row)
      expected += payloads_[1].substr(row * 400'000 + 200'000, 200'000);
    EXPECT_TRUE(PayloadOf(std::get<DenseTensor>(loaded.values[1])) == expected);
    EXPECT_LT(store_.counts().bytes, file.size() * 2 / 3);
  }
}

TEST_F(RemoteModel, AStreamGivesEveryValue) {
  Write(40, {20'000, 300});
  ValueStream stream = ValueStream::Open(Open(), {}, 8 << 20).value();
  for (const std::string& payload : payloads_) {
    const StreamedValue next = stream.Next().value().value_or(StreamedValue());
    EXPECT_TRUE(PayloadOf(std::get<DenseTensor>(next.value)) == payload);
  }
  EXPECT_FALSE(stream.Next().value().has_value());
}

TEST_F(RemoteModel, OnlyLookupsInOrderAreReadAhead) {
  Write(60, {6000, 8000, 10'000, 6000, 6000, 90'000});
  const std::vector<Record> records = WalkRecords(Open()).value();
  LookupPredictor predictor(records, {});
  ASSERT_TRUE(predictor.is_active());

  store_.counts().bytes = 0;
  std::uint64_t wanted = 0;
  for (const std::size_t i : {50, 30, 40, 0, 1}) {
    LookUp(records, predictor, i);
    wanted += payloads_[i].size();
  }
  EXPECT_LT(store_.counts().bytes, wanted + (512 << 10)) << "guesses at headers may still arrive";

  LookUp(records, predictor, 2);
  EXPECT_TRUE(SendsByItself(wanted + payloads_[2].size() + (512 << 10)));
  // It passes over some, goes back a little, and at last starts again.
  for (const std::size_t i : {3, 4, 5, 6, 8, 7, 9, 10, 11, 12, 14, 15, 16, 55, 56, 57, 58, 59, 0})
    LookUp(records, predictor, i);
}

TEST_F(RemoteModel, LocalFilesNeedNoPredictor) {
  Write(3, {10});
  const std::vector<Record> records = BuildIndex(OpenModel(folder_ / "m.json").value()).value();
  LookupPredictor predictor(records, {.mode = LoadMode::kDirect});
  EXPECT_FALSE(predictor.is_active());
  LookUp(records, predictor, 0);
}

TEST_F(RemoteModel, TheFilesOfTheNextLookupsAreCheckedTogether) {
  Write(20, {10}, /*is_combined=*/false);
  const std::vector<Record> records = WalkRecords(Open({.prefetch_bytes = 1 << 20})).value();
  LookupPredictor predictor(records, {});
  store_.counts().checks = 0;
  for (std::size_t i = 0; i < 3; ++i) LookUp(records, predictor, i);
  EXPECT_EQ(store_.counts().checks, records.size());
}

TEST_F(RemoteModel, AMissingFileOfManyIsNamed) {
  Write(5, {10}, /*is_combined=*/false);
  std::filesystem::remove(folder_ / "w103");
  EXPECT_TRUE(Fails(OpenModel(folder_ / "m.json", {}, store_), Code::kUnavailable, {"w103"}));
}

TEST(AccessPattern, PredictsTheHopsOfEarlierLayers) {
  constexpr std::array<std::uint64_t, 3> kHops = {100'000, 900'000, 300'000};
  AccessPattern pattern;
  std::vector<Interval> predicted;
  std::uint64_t offset = 0;
  for (std::size_t i = 0; i < 1100; offset += kHops[i++ % kHops.size()]) {
    const bool is_hit = std::ranges::any_of(predicted, [&](const Interval& each) {
      return each.begin <= offset && offset + 100 <= each.end;
    });
    EXPECT_TRUE(is_hit || i < 2 * kHops.size()) << i;
    const std::vector<Interval> more = pattern.Observe({offset, offset + 100}, !is_hit).headers;
    if (!more.empty()) predicted = more;
  }
  EXPECT_TRUE(pattern.Observe({0, 100}, /*is_miss=*/true).headers.empty()) << "a new pass";
}

TEST(AccessPattern, ReadsALongRunAheadByTwiceItsLength) {
  constexpr std::uint64_t kStep = 128 << 10;
  AccessPattern pattern;
  std::uint64_t fetched = 0;
  for (std::uint64_t at = 0; at < 40 * kStep; at += kStep) {
    fetched = std::max(fetched, pattern.Observe({at, at + kStep}, at >= fetched).run.end);
    EXPECT_LE(fetched, 3 * at + kStep);
  }
  EXPECT_GE(fetched, 80 * kStep);
}

}  // namespace
}  // namespace loadcombine
