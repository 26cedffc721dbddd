// How far a write is, and its caller's chances to cancel it.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <functional>
#include <utility>

#include "core/interruption.h"
#include "core/status.h"
#include "loadcombine/serialize/load.h"

namespace loadcombine {

// A slice counts as done once the next has begun, so only the last report is of the whole total.
// Each report is Cancelled if the callback returns false.
class WriteProgress {
 public:
  // Borrows `callback`, which may be empty.
  explicit WriteProgress(const std::function<bool(const Progress&)>& callback)
      : callback_(callback) {}

  void set_total(std::uint64_t bytes) { progress_.total = bytes; }

  // For a step that copies no payload.
  absl::Status Report() const {
    LC_RETURN_IF_ERROR(CheckInterruption());
    if (!callback_ || callback_(progress_)) return absl::OkStatus();
    return absl::CancelledError("the write was cancelled");
  }

  absl::Status BeginSlice(std::uint64_t bytes) {
    progress_.done += std::exchange(slice_bytes_, bytes);
    return Report();
  }

  // For when only the rename is left.
  absl::Status Finish() {
    progress_.done = progress_.total.value_or(progress_.done + slice_bytes_);
    progress_.total = progress_.done;
    return Report();
  }

 private:
  const std::function<bool(const Progress&)>& callback_;
  Progress progress_;
  std::uint64_t slice_bytes_ = 0;
};

}  // namespace loadcombine
