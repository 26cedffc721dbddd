// Splits Russian text into words, as razdel does.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "loadcombine/core/cxx20.h"

namespace loadcombine {

// A half-open range of a text, both in bytes and in code points.
struct TextRange {
  std::uint32_t begin = 0, end = 0;   // In bytes.
  std::uint32_t start = 0, stop = 0;  // In code points.

  std::string_view In(std::string_view text) const { return text.substr(begin, end - begin); }
  bool operator==(const TextRange&) const = default;
};

// InvalidArgument, with the offset, for a text that is not UTF-8 or is longer than 1 GiB.
absl::StatusOr<std::vector<TextRange>> SplitWords(std::string_view text);

}  // namespace loadcombine
