// Applies a selection one record at a time, as a stream needs it.
#pragma once

#include "loadcombine/serialize/selection.h"

namespace loadcombine {

class Selector {
 public:
  // Borrows `selection`.
  static absl::StatusOr<Selector> For(const Selection& selection);

  // Nothing for a record that is not chosen.
  absl::StatusOr<std::optional<Record>> Apply(Record record);

  // After the last record.
  absl::Status CheckEveryPatternMatched() const;

 private:
  struct Pattern {
    // Remembers a match.
    bool Matches(const std::string& key);

    const std::string& text;
    bool is_literal;
    bool has_matched = false;
  };

  explicit Selector(const Selection& selection);

  const Selection& selection_;
  std::vector<Pattern> only_;
  std::vector<Pattern> rules_;
  std::optional<Record> first_;  // An example for the error.
};

}  // namespace loadcombine
