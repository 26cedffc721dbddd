// The one rule for which tensors a conversion casts.
#pragma once

#include <algorithm>

#include "loadcombine/convert/convert.h"
#include "serialize/load/selector.h"

namespace loadcombine {

// For a floating tensor.
inline bool IsCast(const std::string& key, const ConvertOptions& options) {
  const auto keeps = [&](const std::string& pattern) { return MatchesPattern(pattern, key); };
  return options.dtype && std::none_of(options.keep_dtype.begin(), options.keep_dtype.end(), keeps);
}

inline DataType WrittenDtype(const std::string& key, DataType stored,
                             const ConvertOptions& options) {
  return IsFloating(stored) && IsCast(key, options) ? options.dtype.value_or(stored) : stored;
}

}  // namespace loadcombine
