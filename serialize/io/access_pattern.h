// Guesses a file's next reads from its last ones, where nobody has announced them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "serialize/io/interval.h"

namespace loadcombine {

// Reads fall into runs, with hops over more than kMaxRequestGap between them. Two patterns are
// followed:
//
//   A long run, as of a decompressor, is read ahead by twice its length so far.
//   A walk from header to header makes the same hops in each layer of a model, so those repeat.
//
// It does no I/O, and is not thread-safe.
class AccessPattern {
 public:
  static constexpr std::uint64_t kMaxBytesAhead = 64 << 20;

  // The intervals may pass the end of the file.
  struct Prediction {
    Interval run;                   // More of the present run.
    std::vector<Interval> headers;  // The next runs, each with kHeaderMargin on both sides.
    bool is_walk = false;           // The reader has skipped bytes more than once.
  };

  // Names and counters in headers vary in length, so a predicted offset is a little off.
  static constexpr std::uint64_t kHeaderMargin = 4 << 10;

  // `is_miss` says that the first byte was neither fetched nor on its way.
  Prediction Observe(Interval read, bool is_miss);

 private:
  Interval ExtendRun(Interval read);
  std::vector<Interval> Hop(Interval read);
  std::uint64_t HopTo(std::size_t run) const { return runs_[run].begin - runs_[run - 1].begin; }
  std::size_t FindPeriod() const;

  std::deque<Interval> runs_ = {Interval()};  // The latest few. The last is the present one.
  std::uint64_t fetched_end_ = 0;             // How far the present run has been read ahead.
  std::deque<std::uint64_t> expected_;        // Where the next runs were predicted to begin.
  std::size_t hits_ = 0;                      // Predictions in a row that came true.
  std::size_t skips_ = 0;
};

}  // namespace loadcombine
