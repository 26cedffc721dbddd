// Applies a selection one record at a time, as a stream needs it.
#pragma once

#include <unordered_map>

#include "loadcombine/serialize/selection.h"

namespace loadcombine {

// As selection.h describes it.
bool MatchesPattern(const std::string& pattern, const std::string& key);

class Selector {
 public:
  // Borrows `selection`.
  static absl::StatusOr<Selector> For(const Selection& selection);

  // Nothing for a record that is not chosen.
  absl::StatusOr<std::optional<Record>> Apply(Record record);

  // After the last record.
  absl::Status CheckEveryPatternMatched() const;

 private:
  // Looks names up, and tries only the real patterns, since a list may name every record.
  class Patterns {
   public:
    void Add(const std::string& text);
    // The position of the first that matches. All that do are remembered.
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
