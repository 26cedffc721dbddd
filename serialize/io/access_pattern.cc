#include "serialize/io/access_pattern.h"

#include <algorithm>

namespace loadcombine {
namespace {

constexpr std::uint64_t kMinRunToReadAhead = 64 << 10;  // A shorter one may be just a header.
constexpr std::uint64_t kMinPayloadRead = 128 << 10;
constexpr std::size_t kMaxRunsRemembered = 1024;
constexpr std::size_t kMaxHopsPredicted = 256;

std::uint64_t DistanceBetween(std::uint64_t a, std::uint64_t b) { return a < b ? b - a : a - b; }

}  // namespace

AccessPattern::Prediction AccessPattern::Observe(Interval read, bool is_miss) {
  const std::uint64_t reached = runs_.back().end;
  if (is_miss && read.begin < std::max(reached, fetched_end_)) {
    // Another pass has begun, or what was read ahead did not stay in the cache.
    *this = AccessPattern();
    runs_.back() = read;
    return {};
  }
  if (read.end <= reached) return {};

  Prediction prediction;
  if (read.begin > reached) ++skips_;
  prediction.is_walk = skips_ > 1;

  // Several threads that share a run get a little ahead of each other.
  const bool is_in_run = read.begin <= reached + kMaxRequestGap ||
                         (read.size() >= kMinPayloadRead && read.begin < fetched_end_);
  if (is_in_run) {
    prediction.run = ExtendRun(read);
  } else {
    prediction.headers = Hop(read);
  }
  return prediction;
}

Interval AccessPattern::ExtendRun(Interval read) {
  const std::uint64_t length = runs_.back().size();
  runs_.back().end = read.end;
  if (length < kMinRunToReadAhead) return {};

  // It waits until a quarter is used up, so that the requests are not tiny.
  const std::uint64_t ahead = std::min(2 * length, kMaxBytesAhead);
  if (fetched_end_ >= read.end + ahead - ahead / 4) return {};
  const Interval more{std::max(fetched_end_, read.begin), read.end + ahead};
  fetched_end_ = more.end;
  return more;
}

std::vector<Interval> AccessPattern::Hop(Interval read) {
  if (runs_.size() == kMaxRunsRemembered) runs_.pop_front();
  runs_.push_back(read);
  fetched_end_ = 0;

  if (!expected_.empty() && DistanceBetween(expected_.front(), read.begin) <= kHeaderMargin) {
    expected_.pop_front();
    ++hits_;
  } else {
    expected_.clear();
    hits_ = 0;
  }
  const std::size_t depth = std::min(4 + 4 * hits_, kMaxHopsPredicted);
  const std::size_t period = expected_.size() <= depth / 2 ? FindPeriod() : 0;
  if (period == 0) return {};

  // The last period is replayed from here. The present run's length is taken from its forerunner.
  std::vector<Interval> headers;
  expected_.clear();
  const std::size_t last = runs_.size() - 1;
  for (std::uint64_t begin = read.begin; headers.size() < depth;) {
    const std::size_t model = last - period + 1 + headers.size() % period;
    begin += HopTo(model);
    const std::uint64_t length = runs_[model == last ? last - period : model].size();
    expected_.push_back(begin);
    headers.push_back(
        {begin - kHeaderMargin, begin + std::min(length, 4 * kMaxRequestGap) + kHeaderMargin});
  }
  return headers;
}

// How many hops ago the longest match of the latest hops ended. 0 if the last hop is a new one.
std::size_t AccessPattern::FindPeriod() const {
  constexpr std::size_t kMaxMatch = 64;
  constexpr std::uint64_t kTolerance = kHeaderMargin / 4;
  const std::size_t last = runs_.size() - 1;
  std::size_t best_period = 0;
  std::size_t best_match = 0;
  for (std::size_t period = 1; period < last && best_match < kMaxMatch; ++period) {
    std::size_t match = 0;
    while (match < std::min(kMaxMatch, last - period) &&
           DistanceBetween(HopTo(last - match), HopTo(last - period - match)) <= kTolerance) {
      ++match;
    }
    if (match <= best_match) continue;
    best_match = match;
    best_period = period;
  }
  return best_period;
}

}  // namespace loadcombine
