// The "pattern" of a Split or a Replace: a string, or a regular expression run by PCRE2.
#pragma once

#include <absl/functional/function_ref.h>

#include "text/json_value.h"

namespace loadcombine::text {

class Pattern {
 public:
  // From {"String": ...} or {"Regex": ...}.
  explicit Pattern(const JsonValue& description);

  // Calls `found(begin, end)` for each match in order. Throws if matching backtracks too much.
  void ForEachMatch(std::string_view text,
                    absl::FunctionRef<void(std::size_t, std::size_t)> found) const;

 private:
  std::string literal_;
  bool has_latest_unicode_;         // Our extension: OpenCLIP's Unicode is newer.
  std::shared_ptr<void> compiled_;  // Null for a string.
};

}  // namespace loadcombine::text
