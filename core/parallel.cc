#include "core/parallel.h"

#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "core/status.h"

namespace loadcombine {

absl::Status ParallelFor(
    std::size_t count, std::size_t workers,
    absl::FunctionRef<absl::Status(std::size_t task, std::size_t worker)> run) {
  std::atomic<std::size_t> next = 1;
  std::mutex mutex;
  std::size_t failed_task = count;
  absl::Status failure;

  const auto work = [&](std::size_t worker) {
    for (std::size_t task = worker == 0 ? 0 : next++; task < count; task = next++) {
      absl::Status status = WithoutExceptions([&] { return run(task, worker); });
      if (status.ok()) continue;
      next = count;
      const std::lock_guard lock(mutex);
      if (task < failed_task) {
        failed_task = task;
        failure = std::move(status);
      }
    }
  };

  {
    std::vector<std::jthread> threads;
    try {
      while (threads.size() + 1 < workers) threads.emplace_back(work, threads.size() + 1);
    } catch (const std::exception&) {
      // The threads that did start take all the tasks.
    }
    work(0);
  }
  return failure;
}

}  // namespace loadcombine
