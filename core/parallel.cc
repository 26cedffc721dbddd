#include "core/parallel.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "core/interruption.h"
#include "core/status.h"

namespace loadcombine {
namespace {

constexpr std::chrono::milliseconds kWaitBetweenPolls{5};

// What the threads of ParallelForInOrder share.
class OrderedTasks {
 public:
  using Produce = absl::FunctionRef<absl::Status(std::size_t, std::size_t)>;

  OrderedTasks(std::size_t count, std::size_t window, Produce produce)
      : end_(count), produce_(produce), results_(window) {}

  // For the calling thread. However it ends, the other threads then stop.
  absl::Status ConsumeAll(std::size_t count, absl::FunctionRef<absl::Status(std::size_t)> consume) {
    const StopOnExit stop{*this};
    for (std::size_t task = 0; task < count; ++task) {
      LC_RETURN_IF_ERROR(Await(task));
      LC_RETURN_IF_ERROR(consume(task));
    }
    return absl::OkStatus();
  }

  // For each other thread.
  void ProduceAll(std::size_t worker) {
    std::unique_lock lock(mutex_);
    while (true) {
      has_room_.wait(lock, [&] { return next_ >= end_ || CanStart(); });
      if (next_ >= end_) return;
      ProduceNext(lock, worker);
    }
  }

 private:
  struct StopOnExit {
    ~StopOnExit() {
      const std::lock_guard lock(tasks.mutex_);
      tasks.end_ = 0;
      tasks.has_room_.notify_all();
    }
    OrderedTasks& tasks;
  };

  bool CanStart() const { return next_ < end_ && next_ < consumed_ + results_.size(); }

  void ProduceNext(std::unique_lock<std::mutex>& lock, std::size_t worker) {
    const std::size_t task = next_++;
    lock.unlock();
    absl::Status status = WithoutExceptions([&] { return produce_(task, worker); });
    lock.lock();
    if (!status.ok()) end_ = 0;  // All earlier tasks have started, and no later one is needed.
    results_[task % results_.size()] = std::move(status);
    has_result_.notify_one();
  }

  // All tasks before this one have been consumed.
  absl::Status Await(std::size_t task) {
    std::optional<absl::Status>& result = results_[task % results_.size()];
    while (true) {
      LC_RETURN_IF_ERROR(CheckInterruption());
      std::unique_lock lock(mutex_);
      if (std::exchange(consumed_, task) != task) has_room_.notify_one();
      if (result.has_value()) {
        absl::Status status = std::move(*result);
        result.reset();
        return status;
      }

      if (CanStart()) {
        ProduceNext(lock, 0);
      } else {
        has_result_.wait_for(lock, kWaitBetweenPolls);
      }
    }
  }

  std::mutex mutex_;
  std::condition_variable has_room_;
  std::condition_variable has_result_;
  std::size_t next_ = 0;  // The first task that has not started.
  std::size_t end_;       // No task from here on starts.
  std::size_t consumed_ = 0;
  Produce produce_;
  std::vector<std::optional<absl::Status>> results_;  // A ring, of those not yet consumed.
};

}  // namespace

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
      has_finished.wait_for(lock, kWaitBetweenPolls, [&] { return finished == threads.size(); });
    }
  }
  return failure;
}

absl::Status ParallelForInOrder(
    std::size_t count, std::size_t workers, std::size_t window,
    absl::FunctionRef<absl::Status(std::size_t task, std::size_t worker)> produce,
    absl::FunctionRef<absl::Status(std::size_t task)> consume) {
  if (workers <= 1) {
    for (std::size_t task = 0; task < count; ++task) {
      LC_RETURN_IF_ERROR(produce(task, 0));
      LC_RETURN_IF_ERROR(consume(task));
    }
    return absl::OkStatus();
  }

  OrderedTasks tasks(count, window, produce);
  return ParallelFor(workers, workers, [&](std::size_t role, std::size_t worker) {
    if (role == 0) return tasks.ConsumeAll(count, consume);
    tasks.ProduceAll(worker);
    return absl::OkStatus();
  });
}

}  // namespace loadcombine
