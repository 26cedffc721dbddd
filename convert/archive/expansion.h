// The limit on how far compressed data may grow.
#pragma once

#include <algorithm>

#include "core/status.h"
#include "loadcombine/core/limits.h"

namespace loadcombine {

inline absl::Status CheckExpansion(
    const Limits& limits, std::uint64_t packed, std::uint64_t unpacked,
    std::string_view cause = "the file is cut short, or compressed more than a model can be") {
  constexpr std::uint64_t kAlwaysAllowed = 64 << 20;
  if (unpacked <= kAlwaysAllowed) return absl::OkStatus();
  return Annotate(cause, limits.Check(Limit::kExpansion,
                                      (unpacked - 1) / std::max<std::uint64_t>(packed, 1) + 1));
}

}  // namespace loadcombine
