#include "cli/progress_bar.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <iostream>

#include "cli/table.h"
#include "core/platform/console.h"

namespace loadcombine::cli {
namespace {

constexpr std::chrono::milliseconds kFirstDraw{300};
constexpr std::chrono::milliseconds kRedraw{100};
constexpr int kCells = 30;

std::string Line(const Progress& progress) {
  if (!progress.total || *progress.total == 0) return ReadableSize(progress.done) + " read";
  const double share = static_cast<double>(progress.done) / static_cast<double>(*progress.total);
  return absl::StrFormat("[%-*s] %3.0f%% of %s", kCells,
                         std::string(static_cast<std::size_t>(share * kCells), '#'), share * 100,
                         ReadableSize(*progress.total));
}

}  // namespace

ProgressBar::ProgressBar()
    : next_draw_(IsStandardErrorATerminal() ? Clock::now() + kFirstDraw
                                            : Clock::time_point::max()) {}

std::function<bool(const Progress&)> ProgressBar::Callback() {
  return [this](const Progress& progress) {
    Update(progress);
    return true;
  };
}

void ProgressBar::Update(const Progress& progress) {
  const Clock::time_point now = Clock::now();
  if (now < next_draw_) return;
  next_draw_ = now + kRedraw;
  Show(Line(progress));
}

void ProgressBar::Show(std::string line) {
  if (next_draw_ == Clock::time_point::max()) return;  // Not a terminal.
  drawn_width_ = std::max(drawn_width_, line.size());
  line.resize(drawn_width_, ' ');
  std::cerr << '\r' << line;
}

void ProgressBar::Erase() {
  if (drawn_width_ > 0) std::cerr << '\r' << std::string(drawn_width_, ' ') << '\r';
  drawn_width_ = 0;
}

}  // namespace loadcombine::cli
