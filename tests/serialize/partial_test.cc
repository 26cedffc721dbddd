// Slices, patterns and shards, from a source of the caller's own that counts what is read.
#include <atomic>
#include <istream>
#include <numeric>

#include "tests/support/support.h"

namespace loadcombine {
namespace {

// Stands for decryption: the stored bytes are inverted.
class InvertedSource final : public ByteSource {
 public:
  explicit InvertedSource(std::string file, bool remote = false)
      : ByteSource("secret"), stored_(std::move(file)), remote_(remote) {
    for (char& byte : stored_) byte = static_cast<char>(~byte);
  }

  std::optional<std::uint64_t> size() const override { return stored_.size(); }
  bool is_remote() const override { return remote_; }
  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) override {
    const std::size_t count = stored_.copy(reinterpret_cast<char*>(out.data()), out.size(), offset);
    for (std::byte *byte = out.data(), *end = byte + count; byte != end; ++byte) *byte = ~*byte;
    bytes_read += count;
    ++reads;
    return count;
  }

  std::atomic<std::size_t> bytes_read = 0;
  std::atomic<std::size_t> reads = 0;

 private:
  std::string stored_;
  bool remote_;
};

// Each element is its own position.
DenseTensor Counting(const Shape& shape) {
  std::vector<float> values(std::accumulate(shape.begin(), shape.end(), 1, std::multiplies()));
  std::iota(values.begin(), values.end(), 0);
  return DenseTensor::FromValues(shape, values).value();
}

std::string FileOf(const std::vector<Value>& values, const std::optional<Index>& index) {
  return SaveToMemory(RefsTo(values), {.index = index}).value();
}

std::vector<float> PositionsIn(const Shape& shape, const std::vector<Range>& ranges) {
  std::vector<float> positions = {0};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Range range = axis < ranges.size() ? ranges[axis] : Range{0, shape[axis]};
    std::vector<float> longer;
    for (const float outer : positions) {
      for (std::int64_t i = range.begin; i < range.end; i += range.step) {
        longer.push_back(outer * static_cast<float>(shape[axis]) + static_cast<float>(i));
      }
    }
    positions = std::move(longer);
  }
  return positions;
}

TEST(Slices, OfAnyAxesAndStepsAreRightFromEverySource) {
  std::mt19937_64 random(1);
  const TempFolder folder;
  for (const Shape& shape :
       {Shape{90'000}, Shape{7, 5, 3}, Shape{3, 2, 20'011}, Shape{300, 1, 2100}}) {
    for (const std::optional<Index>& index : {std::optional<Index>(), std::optional(Index())}) {
      const std::string file = FileOf({FloatTensor({1}), Counting(shape)}, index);
      const std::vector<std::shared_ptr<ByteSource>> sources = {
          OpenMemory(file), OpenFile(folder.Write("w", file)).value(),
          std::make_shared<InvertedSource>(file, true)};
      for (int round = 0; round < 18; ++round) {
        std::vector<Range> ranges(random() % (shape.size() + 1));
        for (std::size_t axis = 0; axis < ranges.size(); ++axis) {
          const auto below = [&](std::int64_t limit) {
            return static_cast<std::int64_t>(random() % limit);
          };
          ranges[axis] = {below(shape[axis] / 2 + 1), shape[axis] - below(shape[axis] / 2 + 1),
                          below(3) == 0 ? 1 + below(5) : 1};
        }
        const Record slice = Slice(BuildIndex({{{sources[round % 3]}}}).value()[1], ranges).value();
        const Fp16 fp16 = round % 5 == 0 ? Fp16::kFloating : Fp16::kOff;
        const auto loaded = LoadRecords(
            {slice}, {.fp16 = fp16, .mode = round % 2 ? LoadMode::kMap : LoadMode::kCopy});
        ASSERT_OK(loaded);
        const auto expected =
            LoadDense(FloatRecord(PositionsIn(shape, ranges)), 1, fp16 != Fp16::kOff);
        ASSERT_TRUE(PayloadOf(std::get<DenseTensor>(loaded->values[0])) ==
                    PayloadOf(expected->at(0)))
            << ToString(shape) << ", round " << round;
      }
    }
  }
}

TEST(Slices, CanBeSlicedAgainAndMustFit) {
  const std::string file = FileOf({Counting({10, 10})}, {});
  const Record whole = BuildIndex({{{OpenMemory(file)}}}).value()[0];
  const Record twice =
      Slice(Slice(whole, {{{1, 10, 2}, {3, 9}}}).value(), {{{1, 5, 3}, {4, 5}}}).value();
  EXPECT_EQ(twice.shape, (Shape{2, 1}));
  EXPECT_EQ(PayloadOf(std::get<DenseTensor>(LoadRecords({twice}).value().values[0])),
            BytesOf<float>({37, 97}));
  for (const std::vector<Range>& ranges : std::vector<std::vector<Range>>{
           {{-1, 2}}, {{3, 2}}, {{0, 11}}, {{0, 1, 0}}, {{0, 1}, {0, 1}, {0, 1}}}) {
    EXPECT_TRUE(Fails(Slice(whole, ranges), Code::kOutOfRange));
  }
}

class PartOfAModel : public testing::Test {
 protected:
  const std::vector<Value> values_ = {Counting({769, 768}), Counting({5}), Counting({16, 65536})};
  const Index index_ = {{"layer[0].w", "layer[0].b", "wide"}};
};

TEST_F(PartOfAModel, EachOfTwoRanksReadsLittleMoreThanHalf) {
  for (const std::optional<Index>& index : {std::optional<Index>(), std::optional(Index())}) {
    const std::string file = FileOf(values_, index);
    for (const int rank : {0, 1}) {
      const auto source = std::make_shared<InvertedSource>(file);
      const Sharding sharding{rank, 2, {{"1", std::nullopt}, {"2", -1}, {"*", 0}}};
      const Loaded loaded = Load(Model{{{source}}}, {.selection = {.sharding = sharding}}).value();
      EXPECT_LT(source->bytes_read, file.size() * 55 / 100);
      const std::vector<Range> rows = {rank == 0 ? Range{0, 385} : Range{385, 769}};
      const std::vector<Range> columns = {{0, 16}, {rank * 32768, (rank + 1) * 32768}};
      EXPECT_TRUE(PayloadOf(std::get<DenseTensor>(loaded.values[0])) ==
                  BytesOf(PositionsIn({769, 768}, rows)));
      EXPECT_EQ(loaded.records[1].shape, Shape{5});
      EXPECT_TRUE(PayloadOf(std::get<DenseTensor>(loaded.values[2])) ==
                  BytesOf(PositionsIn({16, 65536}, columns)));
    }
  }
}

TEST_F(PartOfAModel, ANameOrPatternLoadsOnlyItsRecords) {
  const auto source = std::make_shared<InvertedSource>(FileOf(values_, index_));
  const auto keys_for = [&](const std::vector<std::string>& only) -> absl::StatusOr<std::string> {
    const absl::StatusOr<Loaded> loaded = Load(Model{{{source}}}, {.selection = {only}});
    if (!loaded.ok()) return loaded.status();
    std::string keys;
    for (const Record& record : loaded->records) keys += KeyOf(record) + " ";
    return keys;
  };
  EXPECT_EQ(keys_for({"layer[0].b"}).value(), "layer[0].b ");
  EXPECT_LT(source->bytes_read, 20'000);
  EXPECT_EQ(keys_for({"wid?", "*.[bc]", "wide"}).value(), "layer[0].b wide ");
  EXPECT_EQ(keys_for({}).value(), "");
  EXPECT_TRUE(
      Fails(keys_for({"wide", "*.bias"}), Code::kNotFound, {"secret", "*.bias", "layer[0].w"}));
}

TEST_F(PartOfAModel, APipeGivesTheSameShards) {
  const std::string file = FileOf(values_, index_);
  const LoadOptions options{.selection = {{{"*.w", "wide"}}, {2, 3, {{"*w*", 1}}}}};
  PipeBuffer pipe(file);
  std::istream stream(&pipe);
  const Loaded streamed = Load(Model{{{OpenStream(stream).value()}}}, options).value();
  ASSERT_EQ(streamed.values.size(), 2);
  EXPECT_TRUE(PayloadOf(std::get<DenseTensor>(streamed.values[0])) ==
              BytesOf(PositionsIn({769, 768}, {{0, 769}, {512, 768}})));
  EXPECT_TRUE(PayloadOf(std::get<DenseTensor>(streamed.values[1])) ==
              BytesOf(PositionsIn({16, 65536}, {{0, 16}, {43691, 65536}})));
}

TEST_F(PartOfAModel, ImpossibleShardsAreRefused) {
  const std::string file = FileOf(values_, index_);
  const auto load = [&](const Sharding& sharding) {
    return Load(Model{{{OpenMemory(file)}}}, {.selection = {.sharding = sharding}});
  };
  EXPECT_TRUE(Fails(load({2, 2}), Code::kInvalidArgument, {"no rank 2"}));
  EXPECT_TRUE(Fails(load({0, 2, {{"*", 1}}}), Code::kOutOfRange, {"layer[0].b", "no axis 1"}));
  EXPECT_TRUE(Fails(load({0, 2, {{"wise", 0}}}), Code::kNotFound, {"wise"}));
  EXPECT_EQ(ErrorKindOf(load({2, 2}).status()), ErrorKind::kOther);
  EXPECT_EQ(ErrorKindOf(load({0, 2, {{"*", 1}}}).status()), ErrorKind::kMismatched);
  EXPECT_EQ(ErrorKindOf(load({0, 2, {{"wise", 0}}}).status()), ErrorKind::kMismatched);
}

TEST_F(PartOfAModel, ARemoteSourceGetsFewLargeReads) {
  const auto source = std::make_shared<InvertedSource>(FileOf(values_, index_), true);
  EXPECT_EQ(Load(Model{{{source}}}).value().threads, 4) << "one for each chunk";
  EXPECT_LE(source->reads, 2 + 4) << "two for the headers, and one for each chunk";
}

}  // namespace
}  // namespace loadcombine
