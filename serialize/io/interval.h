// A range of offsets in a source.
#pragma once

#include <algorithm>
#include <cstdint>

namespace loadcombine {

struct Interval {
  std::uint64_t size() const { return end - begin; }
  bool empty() const { return begin >= end; }

  // Empty if they do not overlap.
  Interval ClippedTo(const Interval& other) const {
    const std::uint64_t first = std::max(begin, other.begin);
    return {first, std::max(first, std::min(end, other.end))};
  }

  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

// Across a network, reading through a gap of up to this size costs less than another request.
inline constexpr std::uint64_t kMaxRequestGap = 64 << 10;

}  // namespace loadcombine
