#include "core/parallel.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "core/interruption.h"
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
      absl::Status status = WithoutExceptions([&] {
        LC_RETURN_IF_ERROR(run(task, worker));  // First, since other tasks may wait for this one.
        return CheckInterruption();
      });
      if (status.ok()) continue;
      next = count;
      const std::lock_guard lock(mutex);
      if (task < failed_task) {
        failed_task = task;
        failure = std::move(status);
      }
    }
  };

  InterruptionScope* const scope = InterruptionScope::Current();
  std::atomic<std::size_t> finished = 0;
  std::condition_variable has_finished;
  const auto help = [&](std::size_t worker) {
    if (scope != nullptr) scope->AttachWorker();
    work(worker);
    const std::lock_guard lock(mutex);
    ++finished;
    has_finished.notify_one();
  };

  {
    std::vector<std::jthread> threads;
    try {
      while (threads.size() + 1 < workers) threads.emplace_back(help, threads.size() + 1);
    } catch (const std::exception&) {
      // The threads that did start take all the tasks.
    }
    work(0);

    // Only this thread can learn of an interruption, so it polls while the last tasks run.
    while (scope != nullptr && finished < threads.size() && CheckInterruption().ok()) {
      std::unique_lock lock(mutex);
      has_finished.wait_for(lock, std::chrono::milliseconds(5),
                            [&] { return finished == threads.size(); });
    }
  }
  return failure;
}

}  // namespace loadcombine
