// Interrupts each way of opening and loading at each of its polls.
#include "core/interruption.h"

#include <mutex>
#include <thread>

#include "core/parallel.h"
#include "core/platform/fork_safe_mutex.h"
#include "core/status.h"
#include "loadcombine/convert/open.h"
#include "tests/support/archives.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

// Returns how many polls `work` makes if it is left alone.
int InterruptAtEachPoll(const std::function<absl::Status()>& work) {
  const long descriptors = OpenDescriptors();
  for (int point = 0;; ++point) {
    int polls = 0;
    const auto should_stop = [&] { return polls++ == point; };
    const InterruptionScope scope(should_stop, std::chrono::seconds(0));
    const absl::Status status = work();
    EXPECT_EQ(OpenDescriptors(), descriptors);
    if (!scope.is_interrupted()) {
      EXPECT_EQ(status, absl::OkStatus());
      return polls;
    }
    EXPECT_TRUE(Fails(status, Code::kCancelled)) << "at poll " << point;
    EXPECT_EQ(ErrorKindOf(status), ErrorKind::kOther) << status;
  }
}

std::string SafetensorsOfBytes(int first, int count) {
  std::string header;
  for (int i = 0; i < count; ++i) {
    header += Cat(i == 0 ? "{" : ",", "\"w", first + i,
                  R"(":{"dtype":"U8","shape":[1],"data_offsets":[)", i, ",", i + 1, "]}");
  }
  return U64(header.size() + 1) + header + "}" + std::string(count, 'x');
}

absl::Status OpenAndLoad(const auto& source, const LoadOptions& options = {}) {
  LC_ASSIGN_OR_RETURN(const Model model, OpenAnyModel(source));
  return Load(model, options).status();
}

TEST(Interruption, IsPolledForEachShardAndNeverCalledDamage) {
  constexpr int kShards = 5;
  const TempFolder folder;
  std::string index = R"({"weight_map":)";
  for (int i = 0; i < kShards; ++i) {
    folder.Write(Cat(i, ".safetensors"), SafetensorsOfBytes(i, 1));
    index += Cat(i == 0 ? "{" : ",", "\"w", i, "\":\"", i, ".safetensors\"");
  }
  folder.Write("model.safetensors.index.json", index + "}}");
  folder.Write("config.json", R"({"model_type":"bert"})");
  EXPECT_GT(InterruptAtEachPoll([&] { return OpenAndLoad(folder.path()); }), 3 * kShards);
}

TEST(Interruption, IsPolledAmongManyRecordsInMemory) {
  const auto polls_for = [](const std::string& file, const char* pattern) {
    const LoadOptions options{.selection = {.only = {{pattern}}}, .threads = 1};
    return InterruptAtEachPoll([&] { return OpenAndLoad(OpenMemory(file), options); });
  };
  // While parsing, selecting, partitioning, planning, allocating and committing.
  constexpr int kSteps = 6;
  EXPECT_GE(polls_for(SafetensorsOfBytes(0, 1100), "w*"),
            polls_for(SafetensorsOfBytes(0, 1), "w*") + kSteps);
  std::string combined;
  for (int i = 0; i < 1100; ++i) combined += FloatRecord({1});
  EXPECT_GE(polls_for(combined, "*"), polls_for(FloatRecord({1}), "*") + kSteps);
}

TEST(Interruption, IsNotSwallowedInAnArchive) {
  const TempFolder folder;
  for (const Packer packer : {Packer::kTar, Packer::kTarGz, Packer::kZip}) {
    const std::filesystem::path path =
        folder.Write("packed", Pack(packer, {{"m/m.pdiparams", FloatRecord({1, 2})}}));
    EXPECT_GT(InterruptAtEachPoll([&] { return OpenAndLoad(path); }), 2);
  }
}

TEST(Interruption, ReachesAWorkerWhileTheCallerWaitsForItOrForItsLock) {
  for (const bool wants_lock : {false, true}) {
    std::atomic<bool> is_busy = false;
    std::atomic<bool> is_waiting = false;
    int polls = 0;
    const auto should_stop = [&] { return is_waiting && ++polls == 3; };
    const InterruptionScope scope(should_stop, std::chrono::seconds(0));
    ForkSafeMutex mutex;
    const absl::Status status = ParallelFor(2, 2, [&](std::size_t task, std::size_t) {
      if (task == 0) {
        while (!is_busy) std::this_thread::yield();
        is_waiting = true;
        if (wants_lock) const std::lock_guard lock(mutex);
        return absl::OkStatus();
      }
      const std::lock_guard lock(mutex);
      is_busy = true;
      while (CheckInterruption().ok()) std::this_thread::yield();
      return absl::OkStatus();
    });
    EXPECT_TRUE(Fails(status, Code::kCancelled));
    EXPECT_EQ(polls, 3);
  }
}

TEST(Interruption, AppliesOnlyToItsOwnThreadAndScope) {
  const auto never = [] { return false; };
  {
    InterruptionScope outer(never);
    outer.Interrupt();
    std::jthread([] { EXPECT_TRUE(CheckInterruption().ok()); }).join();
    {
      const InterruptionScope inner(never);
      EXPECT_TRUE(CheckInterruption().ok());
    }
    EXPECT_TRUE(Fails(CheckInterruption(), Code::kCancelled));
  }
  EXPECT_TRUE(CheckInterruption().ok());
}

}  // namespace
}  // namespace loadcombine
