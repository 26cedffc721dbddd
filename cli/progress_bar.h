// A bar on stderr, shown only on a terminal and only if the work takes a while.
#pragma once

#include <chrono>
#include <string>

#include "loadcombine/serialize/load.h"

namespace loadcombine::cli {

class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { Erase(); }

  // The bar must outlive the load or conversion that gets this.
  std::function<bool(const Progress&)> Callback();
  // Shows a line of text in place of the bar.
  void Show(std::string line);
  void Erase();

 private:
  void Update(const Progress& progress);

  using Clock = std::chrono::steady_clock;

  Clock::time_point next_draw_;
  std::size_t drawn_width_ = 0;
};

}  // namespace loadcombine::cli
