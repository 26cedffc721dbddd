// Values one at a time, read ahead within a buffer.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <thread>

#include "tests/support/support.h"

namespace loadcombine {
namespace {

// Counts the bytes of the tensors that have been allocated.
struct CountingContext : CPUContext {
  absl::StatusOr<Buffer> Allocate(std::size_t bytes) const {
    *allocated += bytes;
    return CPUContext::Allocate(bytes);
  }
  std::atomic<std::size_t>* allocated;
};

// The values up to the end or the first failure, as a file would store them.
std::pair<std::string, absl::Status> Drain(ValueStream& stream) {
  std::vector<Value> values;
  absl::StatusOr<std::optional<StreamedValue>> next = stream.Next();
  for (; next.ok(); next = stream.Next()) {
    std::optional<StreamedValue>& item = *next;
    if (!item) break;
    values.push_back(std::move(item->value));
  }
  return {values.empty() ? "" : SaveToMemory(RefsTo(values)).value(), next.status()};
}

class Streaming : public testing::Test {
 protected:
  Streaming() {
    for (int i = 0; i < 40; ++i) {
      sizes_.push_back(i == 17 ? 50'000 : 4 * (random_() % 1000));
      file_ += DenseRecord(DataType::kUInt8, {static_cast<std::int64_t>(sizes_.back())},
                           RandomBytes(random_, sizes_.back()));
    }
  }

  // Only one at a time.
  Model Piped(const std::string& bytes) {
    pipe_.rdbuf(&pipe_buffer_.emplace(bytes));
    return {{{OpenStream(pipe_).value()}}};
  }

  std::mt19937_64 random_{3};
  std::vector<std::size_t> sizes_;
  std::string file_;
  const TempFolder folder_;
  std::optional<PipeBuffer> pipe_buffer_;
  std::istream pipe_{nullptr};
};

TEST_F(Streaming, GivesEveryValueInOrderWithAnyBuffer) {
  const std::string last = VocabRecord({{"a", 1}}) + FloatRecord({});
  const Model shards{{{OpenFile(folder_.Write("1", file_)).value()}, {OpenMemory(last)}}};
  for (const std::uint64_t buffer : {std::uint64_t{0}, std::uint64_t{10'000}, UINT64_MAX}) {
    for (const Model& model : {shards, Piped(file_ + last)}) {
      ValueStream stream = ValueStream::Open(model, {}, buffer).value();
      EXPECT_TRUE(Drain(stream) == std::pair(file_ + last, absl::OkStatus()));
      EXPECT_FALSE(stream.Next().value().has_value());
    }
  }
}

TEST_F(Streaming, ReadsAheadAndNoFurtherThanTheBuffer) {
  constexpr std::size_t kBuffer = 10'000;
  std::atomic<std::size_t> allocated = 0;
  const CountingContext context{{}, &allocated};
  ValueStream stream =
      ValueStream::Open(Model{{{OpenMemory(file_)}}}, {.device = context}, kBuffer).value();
  while (allocated < kBuffer / 2) std::this_thread::yield();

  std::size_t taken = 0;
  for (const std::size_t size : sizes_) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));  // A chance to read too far.
    EXPECT_LE(allocated, taken + kBuffer);
    ASSERT_OK(stream.Next());
    taken += size;
  }
  EXPECT_EQ(allocated, taken);
}

TEST_F(Streaming, RecycledMemoryNeverShowsInATensorThatIsKept) {
  constexpr std::int64_t kBytes = (17 << 19) + 1;
  const auto payload_of = [](int i) { return std::string(kBytes, static_cast<char>('a' + i)); };
  std::string file;
  for (int i = 0; i < 12; ++i) file += DenseRecord(DataType::kInt8, {kBytes}, payload_of(i));

  std::vector<DenseTensor> kept;
  ValueStream stream = ValueStream::Open(Model{{{OpenMemory(file)}}}, {}, 54 << 20).value();
  for (int i = 0; i < 12; ++i) {
    const std::optional<StreamedValue> next = stream.Next().value();
    if (!next) FAIL() << "the stream ended early";
    const auto& tensor = std::get<DenseTensor>(next->value);
    EXPECT_TRUE(PayloadOf(tensor) == payload_of(i));
    if (i % 3 == 1) kept.push_back(tensor);
  }
  ASSERT_OK(stream.Next());
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(PayloadOf(kept[i]) == payload_of(3 * i + 1));
}

TEST_F(Streaming, SelectsCastsAndReportsProgress) {
  const std::string file = FloatRecord({1}) + FloatRecord({2}) + FloatRecord({3, 1e9});
  for (const Model& model : {Model{{{OpenMemory(file)}}}, Piped(file)}) {
    std::uint64_t done = 0;
    const auto note = [&](const Progress& progress) { return (done = progress.done) > 0; };
    ValueStream stream = ValueStream::Open(model, {.selection = {{{"1", "2"}}},
                                                   .progress = note,
                                                   .dtype = DataType::kFloat16,
                                                   .keep_dtype = {"0", "1"}})
                             .value();
    EXPECT_EQ(Drain(stream).first,
              FloatRecord({2}) +
                  DenseRecord(DataType::kFloat16, {2}, BytesOf<std::uint16_t>({0x4200, 0x7c00})));
    EXPECT_EQ(stream.overflows(), 1);
    EXPECT_EQ(done, 12);
  }
}

TEST_F(Streaming, AFileIsRefusedAtTheStartAndAPipeOnceItShows) {
  const std::string cut = FloatRecord({1}) + file_.substr(0, 40);
  const std::vector<std::tuple<std::string, LoadOptions, Code>> cases = {
      {cut, {}, Code::kUnavailable},
      {FloatRecord({1}), {.selection = {{{"0", "typo"}}}}, Code::kNotFound},
      {FloatRecord({1}), {.keep_dtype = {"typo"}}, Code::kNotFound}};
  for (const auto& [bytes, options, code] : cases) {
    EXPECT_TRUE(Fails(ValueStream::Open(Model{{{OpenMemory(bytes)}}}, options), code));
    ValueStream stream = ValueStream::Open(Piped(bytes), options).value();
    const auto [values, status] = Drain(stream);
    EXPECT_EQ(values, FloatRecord({1}));
    EXPECT_TRUE(Fails(status, code));
  }
  EXPECT_TRUE(Fails(ValueStream::Open(Model{{{nullptr}}}), Code::kInvalidArgument));
}

TEST_F(Streaming, DamageEndsItAfterGoodValuesAndIsRepeated) {
  const Loaded plain = Load(Model{{{OpenMemory(file_)}}}).value();
  std::string indexed = SaveToMemory(RefsTo(plain.values), {.index = Index()}).value();
  indexed.back() ^= 1;
  ValueStream stream = ValueStream::Open(Model{{{OpenMemory(indexed)}}}, {}, 10'000).value();
  const auto [values, status] = Drain(stream);
  EXPECT_TRUE(Fails(status, Code::kDataLoss, {"record 39"}));
  EXPECT_TRUE(file_.starts_with(values));
  EXPECT_GT(values.size(), file_.size() - 6000);
  EXPECT_EQ(stream.Next().status(), status);
}

TEST_F(Streaming, GivesNothingFromAFileThatHasChanged) {
  const std::string path = folder_.Write("w", file_);
  ValueStream stream = ValueStream::Open(OpenModel(path).value(), {}, 10'000).value();
  ASSERT_OK(stream.Next());
  std::ofstream(path, std::ios::in | std::ios::binary) << std::string(file_.size(), 0);
  const auto [values, status] = Drain(stream);
  EXPECT_EQ(ErrorKindOf(status), ErrorKind::kChanged);
  EXPECT_NE(file_.find(values), std::string::npos);
}

TEST_F(Streaming, ProgressCanCancelIt) {
  ValueStream stream = ValueStream::Open(Model{{{OpenMemory(file_)}}},
                                         {.progress = [](const Progress&) { return false; }})
                           .value();
  EXPECT_TRUE(Fails(stream.Next(), Code::kCancelled));
}

TEST_F(Streaming, AForkedChildGetsAnErrorAndTheParentGoesOn) {
  if (kIsSanitized) GTEST_SKIP() << "the child leaves the stream's memory to its exit";
  auto stream = std::make_unique<ValueStream>(
      ValueStream::Open(Model{{{OpenMemory(file_)}}}, {}, 10'000).value());
  const pid_t child = fork();
  if (child == 0) {
    const bool is_refused = absl::IsFailedPrecondition(stream->Next().status());
    stream.reset();
    _exit(is_refused ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(Drain(*stream).first == file_);
}

}  // namespace
}  // namespace loadcombine
