// A bar on stderr, shown only on a terminal and only once the work has proved long.
#pragma once

#include <chrono>

#include "loadcombine/serialize/load.h"

namespace loadcombine::cli {

class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { Erase(); }

  void Update(const Progress& progress);
  void Erase();

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point next_draw_;
  std::size_t drawn_width_ = 0;
};

}  // namespace loadcombine::cli
