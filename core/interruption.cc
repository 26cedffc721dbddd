#include "core/interruption.h"

#include <algorithm>
#include <utility>

namespace loadcombine {
namespace {

constinit thread_local InterruptionScope* thread_scope = nullptr;
constinit thread_local bool is_scope_worker = false;

}  // namespace

InterruptionScope::InterruptionScope(absl::FunctionRef<bool()> should_stop,
                                     std::chrono::nanoseconds interval)
    : should_stop_(should_stop),
      interval_(interval),
      next_call_(Clock::now() + interval),
      outer_(std::exchange(thread_scope, this)),
      was_worker_(std::exchange(is_scope_worker, false)) {}

InterruptionScope::~InterruptionScope() {
  thread_scope = outer_;
  is_scope_worker = was_worker_;
}

InterruptionScope* InterruptionScope::Current() { return thread_scope; }

void InterruptionScope::AttachWorker() {
  thread_scope = this;
  is_scope_worker = true;
}

absl::Status CheckInterruption() {
  using Clock = InterruptionScope::Clock;
  InterruptionScope* const scope = thread_scope;
  if (scope == nullptr) return absl::OkStatus();

  if (!is_scope_worker && !scope->is_interrupted()) {
    if (const Clock::time_point start = Clock::now(); start >= scope->next_call_) {
      scope->next_call_ = Clock::time_point::max();  // The call may itself poll.
      if (scope->should_stop_()) scope->Interrupt();

      // A call that has to wait, as for Python's GIL, should take at most a tenth of the time.
      const Clock::time_point end = Clock::now();
      scope->next_call_ = end + std::clamp<std::chrono::nanoseconds>(
                                    10 * (end - start), scope->interval_, 5 * scope->interval_);
    }
  }
  return scope->is_interrupted() ? absl::CancelledError("interrupted") : absl::OkStatus();
}

absl::Status CheckInterruptionAfterSignal() {
  if (thread_scope != nullptr && !is_scope_worker) thread_scope->next_call_ = {};
  return CheckInterruption();
}

}  // namespace loadcombine
