// Elapsed time, for load reports and the page policy.
#pragma once

#include <chrono>
#include <utility>

namespace loadcombine {

class Stopwatch {
 public:
  // The time since construction, or since the last lap.
  std::chrono::nanoseconds Lap() {
    const Clock::time_point now = Clock::now();
    return now - std::exchange(start_, now);
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
};

}  // namespace loadcombine
