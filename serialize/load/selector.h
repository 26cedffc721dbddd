// Applies a selection one record at a time, as a stream needs it.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>

#include "loadcombine/serialize/selection.h"
#include "serialize/load/pattern_set.h"

namespace loadcombine {

class Selector {
 public:
  // Borrows `selection`.
  static absl::StatusOr<Selector> For(const Selection& selection);

  // Nothing for a record that is not chosen.
  absl::StatusOr<std::optional<Record>> Apply(Record record);

  // Call after the last record.
  absl::Status CheckEveryPatternMatched() const;

 private:
  explicit Selector(const Selection& selection);

  const Selection& selection_;
  PatternSet only_;
  PatternSet rules_;
  std::optional<Record> first_;  // An example for the error.
};

}  // namespace loadcombine
