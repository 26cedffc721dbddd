// Chooses between huge and small pages by what they cost right now.
#pragma once

#include <chrono>
#include <cstddef>
#include <mutex>

namespace loadcombine {

// A huge page normally faults in five times faster than its 512 small pages. But a virtual machine
// may have given its idle huge pages back to the host, and a fragmented one must compact first;
// then a huge page is up to seven times slower. So each block is timed, and after a slow huge page
// a run of blocks uses small pages before the next try. The runs grow while the tries stay slow.
class PagePolicy {
 public:
  // Takes the time that `block` took to fault in, and returns how many of the blocks after it
  // should use small pages. Safe to call from several threads.
  std::size_t SmallBlocksAfter(std::size_t block, std::chrono::nanoseconds cost);

 private:
  // Between a block of small pages (0.5 to 1.2 ms) and a huge page from the host (3.5 to 8 ms).
  static constexpr std::chrono::microseconds kSlowHugePage{1500};
  static constexpr std::size_t kFirstRun = 4;
  static constexpr std::size_t kLongestRun = 256;

  std::mutex mutex_;
  std::size_t small_until_ = 0;
  std::size_t next_run_ = kFirstRun;
};

}  // namespace loadcombine
