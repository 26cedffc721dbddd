// For totals of sizes that a file claims, which may be anything.
#pragma once

#include <algorithm>
#include <cstdint>

namespace loadcombine {

constexpr std::uint64_t SaturatingAdd(std::uint64_t a, std::uint64_t b) {
  return a + std::min(b, UINT64_MAX - a);
}

}  // namespace loadcombine
