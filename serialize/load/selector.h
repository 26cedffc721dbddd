// Applies a selection one record at a time, as a stream needs it.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "loadcombine/serialize/selection.h"

namespace loadcombine {

// True if `pattern` equals `key`, or matches it as a glob.
bool MatchesPattern(const std::string& pattern, const std::string& key);

class Selector {
 public:
  // Borrows `selection`.
  static absl::StatusOr<Selector> For(const Selection& selection);

  // Nothing for a record that is not chosen.
  absl::StatusOr<std::optional<Record>> Apply(Record record);

  // Call after the last record.
  absl::Status CheckEveryPatternMatched() const;

 private:
  // A list may name every record, so names are hashed, and only globs are tried one by one.
  class Patterns {
   public:
    void Add(const std::string& text);
    // The position of the first pattern that matches. All that match are marked.
    std::optional<std::size_t> Match(const std::string& key);
    const std::string* AnyUnmatched() const;

   private:
    std::vector<const std::string*> texts_;
    std::vector<bool> has_matched_;
    std::unordered_multimap<std::string_view, std::size_t> by_text_;
    std::vector<std::size_t> with_wildcards_;
  };

  explicit Selector(const Selection& selection);

  const Selection& selection_;
  Patterns only_;
  Patterns rules_;
  std::optional<Record> first_;  // An example for the error.
};

}  // namespace loadcombine
