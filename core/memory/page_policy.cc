#include "core/memory/page_policy.h"

#include <algorithm>
#include <utility>

namespace loadcombine {

std::size_t PagePolicy::SmallBlocksAfter(std::size_t block, std::chrono::nanoseconds cost) {
  const std::lock_guard lock(mutex_);
  if (block < always_huge_ || block < small_until_) return 0;
  if (cost < kSlowHugePage) {
    next_run_ = kFirstRun;
    return 0;
  }

  small_until_ = block + 1 + next_run_;
  return std::exchange(next_run_, std::min(next_run_ * 8, kMaxRun));
}

void ReloadHistory::Freed(std::size_t blocks, Time now) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  freed_at_ = now;
  freed_blocks_ = blocks;
}

std::size_t ReloadHistory::Allocating(Time now) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return 0;
  const std::size_t freed = std::exchange(freed_blocks_, 0);
  const bool is_reload = freed > 0 && now - freed_at_ < kMaxReloadGap;
  reloads_ = is_reload ? std::min(reloads_ + 1, kReloadsInACycle) : 0;
  return reloads_ == kReloadsInACycle ? freed : 0;
}

}  // namespace loadcombine
