#include "core/page_policy.h"

#include <algorithm>
#include <utility>

namespace loadcombine {

std::size_t PagePolicy::SmallBlocksAfter(std::size_t block, std::chrono::nanoseconds cost) {
  const std::lock_guard lock(mutex_);
  if (block < small_until_) return 0;
  if (cost < kSlowHugePage) {
    next_run_ = kFirstRun;
    return 0;
  }
  small_until_ = block + 1 + next_run_;
  return std::exchange(next_run_, std::min(next_run_ * 8, kLongestRun));
}

}  // namespace loadcombine
