// Chooses between huge and small pages by what they cost right now.
#pragma once

#include <chrono>
#include <cstddef>
#include <mutex>

namespace loadcombine {

// A huge page normally faults in five times faster than its 512 small pages. But a virtual machine
// may have given its idle huge pages back to the host, and a fragmented one must compact first;
// then a huge page is up to seven times slower. So each block is timed, and after a slow huge page
// a run of blocks uses small pages before the next try. This is an exponential back-off.
class PagePolicy {
 public:
  // The first `always_huge` blocks get huge pages whatever they cost.
  explicit PagePolicy(std::size_t always_huge) : always_huge_(always_huge) {}

  std::size_t always_huge() const { return always_huge_; }

  // Takes the time that `block` took to fault in, and returns how many of the blocks after it
  // should use small pages. Safe to call from several threads.
  std::size_t SmallBlocksAfter(std::size_t block, std::chrono::nanoseconds cost);

 private:
  // Between a block of small pages (0.5 to 1.2 ms) and a huge page from the host (3.5 to 8 ms).
  static constexpr std::chrono::microseconds kSlowHugePage{1500};
  static constexpr std::size_t kFirstRun = 4;
  static constexpr std::size_t kMaxRun = 256;

  std::mutex mutex_;
  std::size_t always_huge_;
  std::size_t small_until_ = 0;
  std::size_t next_run_ = kFirstRun;
};

// A slow huge page is slow only once: if it is freed and soon allocated again, it is fast. Avoiding
// it is right for one load, but a process that keeps loading and freeing would then always get
// small pages. This detects such a process. It keeps no memory and no data between loads.
class ReloadHistory {
 public:
  using Time = std::chrono::steady_clock::time_point;

  void Freed(std::size_t blocks, Time now);

  // Records that an arena is being made, and returns how many of its blocks are worth a slow huge
  // page: as many as were just freed, from the third load of a cycle on.
  std::size_t Allocating(Time now);

 private:
  // Linux reports free pages to the host after two seconds.
  static constexpr std::chrono::seconds kMaxReloadGap{2};
  static constexpr int kReloadsInACycle = 2;

  // Never waited for: a fork may have left it locked, and a lost update costs only speed.
  std::mutex mutex_;
  Time freed_at_;
  std::size_t freed_blocks_ = 0;
  int reloads_ = 0;
};

}  // namespace loadcombine
