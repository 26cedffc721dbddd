#include <atomic>
#include <thread>

#include "core/parallel.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

TEST(ParallelFor, RunsEachTaskOnceWithTheCallerAsWorkerZero) {
  std::vector<std::atomic<int>> runs(1000);
  const std::thread::id caller = std::this_thread::get_id();
  ASSERT_OK(ParallelFor(runs.size(), 4, [&](std::size_t task, std::size_t worker) {
    EXPECT_EQ(worker == 0, std::this_thread::get_id() == caller);
    ++runs[task];
    return absl::OkStatus();
  }));
  for (const std::atomic<int>& count : runs) ASSERT_EQ(count, 1);
}

TEST(ParallelFor, ReturnsTheEarliestFailureEvenIfItWasThrown) {
  const absl::Status status = ParallelFor(1000, 4, [](std::size_t task, std::size_t) {
    if (task == 10) throw std::bad_alloc();
    return task < 10 ? absl::OkStatus() : absl::InternalError("later");
  });
  EXPECT_TRUE(Fails(status, Code::kResourceExhausted));
}

TEST(ParallelForInOrder, ConsumesInOrderOnTheCallerAndStaysWithinItsWindow) {
  std::array<std::size_t, 3> ring{};
  std::atomic<std::size_t> consumed = 0;
  const std::thread::id caller = std::this_thread::get_id();
  const auto produce = [&](std::size_t task, std::size_t worker) {
    EXPECT_EQ(worker == 0, std::this_thread::get_id() == caller);
    EXPECT_LT(task, consumed + ring.size());
    ring[task % ring.size()] = task;
    return absl::OkStatus();
  };
  ASSERT_OK(ParallelForInOrder(1000, 4, ring.size(), produce, [&](std::size_t task) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    EXPECT_EQ(ring[task % ring.size()], consumed);
    ++consumed;
    return absl::OkStatus();
  }));
  EXPECT_EQ(consumed, 1000);
}

TEST(ParallelForInOrder, FailsAsALoopOnOneThreadWould) {
  const auto produce = [](std::size_t task, std::size_t) {
    if (task == 10) throw std::bad_alloc();
    return task < 10 ? absl::OkStatus() : absl::InternalError("later");
  };
  for (const std::size_t bad_task : {9, 10}) {
    std::size_t consumed = 0;
    const absl::Status status = ParallelForInOrder(1000, 4, 6, produce, [&](std::size_t task) {
      ++consumed;
      return task == bad_task ? absl::AbortedError("consumer") : absl::OkStatus();
    });
    EXPECT_EQ(status.code(), bad_task == 9 ? Code::kAborted : Code::kResourceExhausted);
    EXPECT_EQ(consumed, 10);
  }
}

}  // namespace
}  // namespace loadcombine
