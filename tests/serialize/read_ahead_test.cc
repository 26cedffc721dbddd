// What slow sources do to each other, on one link or in one tree.
#include "serialize/io/read_ahead.h"

#include <atomic>
#include <chrono>
#include <functional>
#include <future>
#include <semaphore>
#include <thread>

#include "core/interruption.h"
#include "core/parallel.h"
#include "loadcombine/convert/open.h"
#include "loadcombine/serialize/load_into.h"
#include "serialize/io/block_cache.h"
#include "serialize/io/read_ahead_tree.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

// Calls `wait` in each read. It may claim a larger size than `file` has.
class WaitingRemoteSource final : public ByteSource {
 public:
  WaitingRemoteSource(std::string name, std::string file, std::optional<std::uint64_t> size,
                      std::function<void()> wait)
      : ByteSource(std::move(name)), file_(std::move(file)), size_(size), wait_(std::move(wait)) {}

  std::optional<std::uint64_t> size() const override { return size_; }
  bool is_remote() const override { return true; }
  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) override {
    wait_();
    if (offset >= file_.size()) return 0;
    return file_.copy(reinterpret_cast<char*>(out.data()), out.size(), offset);
  }

 private:
  std::string file_;
  std::optional<std::uint64_t> size_;
  std::function<void()> wait_;
};

std::size_t DepthOfLinkTo(const std::string& name) {
  BlockCache& cache = BlockCache::OfThisProcess();
  const BlockCache::Lock lock = cache.Acquire();
  return cache.LinkTo(name).estimate.depth();
}

// All of a machine's mounts count as one link, and any of them may hang for good.
TEST(SharedLink, AFileThatHangsDoesNotStopTheLoadOfAnother) {
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future();
  std::counting_semaphore<> started(0);
  std::atomic<bool> has_timed_out = false;
  const auto hang = [&] {
    started.release();
    if (released.wait_for(std::chrono::seconds(20)) == std::future_status::timeout)
      has_timed_out = true;
  };
  const auto hung = WithReadAheadIfRemote(
      std::make_shared<WaitingRemoteSource>("busy://host/hung", "", 1 << 30, hang));
  ReadAhead ahead;
  ahead.Add(*hung, 0, 1 << 30);
  ahead.Start();
  for (std::size_t left = DepthOfLinkTo(hung->name()); left > 0; --left)
    ASSERT_TRUE(started.try_acquire_for(std::chrono::seconds(20)));

  const std::vector<float> ones(4 << 20, 1);
  const std::vector<Value> values = {DenseTensor::FromValues({4 << 20}, ones).value()};
  const std::string file = SaveToMemory(RefsTo(values)).value();
  const auto source =
      std::make_shared<WaitingRemoteSource>("busy://host/sound", file, file.size(), [] {});
  const absl::StatusOr<Loaded> loaded = Load(OpenModel(source).value());
  EXPECT_FALSE(has_timed_out);
  release.set_value();
  ASSERT_TRUE(loaded.ok()) << loaded.status();
  EXPECT_TRUE(SaveToMemory(RefsTo(loaded->values)).value() == file);
}

TEST(SharedLink, TheStartOfAFileSaysNothingOfTheDelay) {
  const auto shard = [] {
    const auto wait = [] { std::this_thread::sleep_for(std::chrono::microseconds(500)); };
    return WithReadAhead(std::make_shared<WaitingRemoteSource>(
        "shards://host/file", std::string(64 << 10, 'x'), 64 << 10, wait));
  };
  const std::size_t request_bytes = RequestBytesFor(*shard());
  for (int i = 0; i < 16; ++i) {
    std::byte header[8];
    ASSERT_EQ(shard()->Read(0, header).value(), sizeof header);
  }
  EXPECT_EQ(RequestBytesFor(*shard()), request_bytes);
}

TEST(ReadAhead, AnEarlyStartGoesOnByItselfAsFarAsItsBudget) {
  constexpr std::uint64_t kBudget = 16 << 20;
  const auto budget = std::make_shared<std::atomic<std::uint64_t>>(kBudget);
  std::counting_semaphore<> started(0);
  const auto source = WithReadAheadIfRemote(
      std::make_shared<WaitingRemoteSource>("early://host/file", std::string(2 * kBudget, 'x'),
                                            2 * kBudget, [&] { started.release(); }),
      budget);
  EXPECT_EQ(StartEarly(*source, kBudget / 4), kBudget / 4);
  for (std::uint64_t i = 0; i < kBudget / LinkEstimate::kMinRequestBytes; ++i)
    ASSERT_TRUE(started.try_acquire_for(std::chrono::seconds(20)));
  EXPECT_LT(*budget, LinkEstimate::kMinRequestBytes);
}

// OpenAnyModel goes on to OpenModel for a combined file, and each makes a budget.
TEST(ReadAhead, ASecondBudgetDoesNotProlongAnEarlyStart) {
  constexpr std::uint64_t kBudget = 8 << 20;
  const auto first = std::make_shared<std::atomic<std::uint64_t>>(kBudget);
  const auto second = std::make_shared<std::atomic<std::uint64_t>>(kBudget);
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future();
  const auto source = WithReadAheadIfRemote(
      std::make_shared<WaitingRemoteSource>("twice://host/file", std::string(2 * kBudget, 'x'),
                                            2 * kBudget, [&] { released.wait(); }),
      first);
  EXPECT_EQ(StartEarly(*source, kBudget), kBudget);
  WithReadAheadIfRemote(source, second);
  release.set_value();

  std::byte byte{};
  ASSERT_EQ(source->Read(kBudget - 1, {&byte, 1}).value(), 1);
  EXPECT_EQ(*second, kBudget);
}

TEST(ReadAhead, AThreadThatWaitsForItsWorkersCheckCanBeInterrupted) {
  struct SilentStore final : ByteSource {
    SilentStore() : ByteSource("silent://host/file") {}
    std::optional<std::uint64_t> size() const override { return 1; }
    bool is_remote() const override { return true; }
    absl::StatusOr<std::size_t> Read(std::uint64_t, std::span<std::byte>) override { return 0; }
    absl::Status CheckUnchanged() const override {
      is_asked = true;
      const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(20);
      while (CheckInterruption().ok() && !has_timed_out) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        has_timed_out = std::chrono::steady_clock::now() > end;
      }
      return CheckInterruption();
    }
    mutable std::atomic<bool> is_asked = false;
    mutable std::atomic<bool> has_timed_out = false;
  };
  const auto store = std::make_shared<SilentStore>();
  const std::shared_ptr<ByteSource> source = WithReadAhead(store);

  const auto should_stop = [] { return true; };
  const InterruptionScope scope(should_stop);
  const auto check = [&](std::size_t task, std::size_t /*worker*/) {
    while (task == 0 && !store->is_asked) std::this_thread::yield();
    return source->CheckUnchanged();
  };
  EXPECT_TRUE(absl::IsCancelled(ParallelFor(2, 2, check)));
  EXPECT_FALSE(store->has_timed_out);
}

TEST(ReadAhead, TheCallersSourceComesBackAsItWasGiven) {
  const std::vector<Value> values = {DenseTensor::FromValues({2}, std::vector{1.F, 2.F}).value()};
  const std::string file = SaveToMemory(RefsTo(values)).value();
  std::atomic<int> reads = 0;
  const std::shared_ptr<ByteSource> source =
      std::make_shared<WaitingRemoteSource>("own://host/file", file, file.size(), [&] { ++reads; });

  for (const Model& model : {OpenModel(source).value(), OpenAnyModel(source).value()}) {
    reads = 0;
    EXPECT_EQ(model.parts[0].source, source);
    const std::vector<Record> records = BuildIndex(model).value();
    EXPECT_EQ(records[0].source, source);
    EXPECT_EQ(Load(model).value().records[0].source, source);
    EXPECT_EQ(Verify(model).value().records[0].source, source);
    EXPECT_EQ(LoadRecords(records).value().records[0].source, source);
    DenseTensor target = DenseTensor::FromValues({2}, std::vector{0.F, 0.F}).value();
    const std::vector targets = {TargetTensor::Of("0", target)};
    EXPECT_EQ(LoadInto(model, targets).value().records[0].source, source);
    EXPECT_EQ(reads, 0) << "opening has fetched all of so small a file";
  }
  EXPECT_EQ(Load(Model{{{source}}}).value().records[0].source, source);
}

TEST(ReadAheadTree, GivesEachOpenerItsOwnSourceIfThatCannotSeek) {
  const struct Downloads final : FileTree {
    absl::StatusOr<Kind> KindOf(const std::filesystem::path&) const override { return Kind::kFile; }
    absl::StatusOr<std::vector<std::string>> List(const std::filesystem::path&) const override {
      return std::vector<std::string>();
    }
    absl::StatusOr<std::shared_ptr<ByteSource>> Open(const std::filesystem::path&) const override {
      return std::make_shared<WaitingRemoteSource>("download", "", std::nullopt, [] {});
    }
  } downloads{};
  const ReadAheadTree tree(downloads, {});
  ASSERT_TRUE(tree.Open("model/index").ok());
  tree.WillOpen({.folder = "model", .names = {"shard"}});

  const std::shared_ptr<ByteSource> first = tree.Open("model/shard").value();
  EXPECT_NE(tree.Open("model/shard").value(), first);
}

}  // namespace
}  // namespace loadcombine
