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

  // For a load or conversion that ends before the bar does.
  std::function<bool(const Progress&)> Callback();
  void Erase();

 private:
  void Update(const Progress& progress);

  using Clock = std::chrono::steady_clock;

  Clock::time_point next_draw_;
  std::size_t drawn_width_ = 0;
};

}  // namespace loadcombine::cli
