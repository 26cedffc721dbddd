// Ends long work early, as on Ctrl-C, without a parameter in every function.
//
// Reads of files, memory and streams poll, and so do Limits::Check, ParallelFor and the pipeline's
// loops over records. A format's reader polls only in a long loop that does none of those.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include <atomic>
#include <chrono>
#include <cstddef>

namespace loadcombine {

// Applies to the thread that makes it, for as long as it lives, and to that thread's workers in
// ParallelFor. It hides any outer scope.
//
// Once it is interrupted, every poll fails. So a fallback that takes the failure for a bad file
// gets no further, and the owner must discard the work's result, whatever that is.
class InterruptionScope {
 public:
  // Borrows `should_stop`, which is called on this thread only. Calls are at least `interval`
  // apart, and up to five times that if they are slow.
  explicit InterruptionScope(absl::FunctionRef<bool()> should_stop,
                             std::chrono::nanoseconds interval = std::chrono::milliseconds(10));
  InterruptionScope(const InterruptionScope&) = delete;
  InterruptionScope& operator=(const InterruptionScope&) = delete;
  ~InterruptionScope();

  // The calling thread's, or null.
  static InterruptionScope* Current();

  // Makes this the scope of a worker, for the rest of that thread's life.
  void AttachWorker();

  void Interrupt() { is_interrupted_ = true; }
  bool is_interrupted() const { return is_interrupted_; }

 private:
  using Clock = std::chrono::steady_clock;

  friend absl::Status CheckInterruption();
  friend absl::Status CheckInterruptionAfterSignal();

  absl::FunctionRef<bool()> should_stop_;
  std::chrono::nanoseconds interval_;
  Clock::time_point next_call_;
  std::atomic<bool> is_interrupted_ = false;
  InterruptionScope* outer_;
  bool was_worker_;
};

// Cancelled if the thread's scope is interrupted. It costs one reading of the clock, or nothing
// without a scope.
absl::Status CheckInterruption();

// For a loop of short steps: polls at every 1024th.
inline absl::Status CheckInterruptionAt(std::size_t step) {
  return step % 1024 == 1023 ? CheckInterruption() : absl::OkStatus();
}

// For a wait that a signal has ended: polls without waiting for the interval.
absl::Status CheckInterruptionAfterSignal();

// The most to read or fill between two polls.
inline constexpr std::size_t kBytesBetweenPolls = 8 << 20;

}  // namespace loadcombine
