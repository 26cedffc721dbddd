// Walks the headers of one source, and holds them to what was expected.
#pragma once

#include <optional>
#include <string>
#include <unordered_set>

#include "loadcombine/serialize/model.h"
#include "serialize/format/seal_checker.h"
#include "serialize/io/cursor.h"

namespace loadcombine {

// Whether what was found is as a RecordSpec expects.
bool Fits(const Shape& found, const Shape& expected);
bool Fits(DataType found, const RecordSpec& spec);

// Errors name the source, and the record where there is one.
class RecordWalker {
 public:
  // Borrows both. `part` is one of `model`'s. Without `diagnoses`, no read is spent on an error.
  RecordWalker(const Model& model, const ModelPart& part, bool diagnoses = true);

  // Fills in a blank `record`. False after the last. Call SkipPayload before the next call.
  absl::StatusOr<bool> Next(Record& record);

  // Moves past `record`. On a stream, its payload can be read until this call.
  absl::Status SkipPayload(const Record& record);

 private:
  absl::Status ReadRecord(const RecordSpec* spec, Record& record);
  absl::Status HoldTo(const RecordSpec& spec, const Record& record);
  bool IsMisnamed(const Record& record, const RecordSpec& spec);
  absl::Status Mismatch(const Record& record, std::string_view difference,
                        std::string_view other_cause = "");
  absl::Status Surplus();
  absl::StatusOr<std::uint64_t> CountToEnd();
  std::string Expectation() const;
  absl::Status Explain(const std::string& place, const absl::Status& error, bool ends_early) const;

  const Model& model_;
  const ModelPart& part_;
  bool diagnoses_;
  Cursor cursor_;
  IndexChecker index_checker_;
  std::unordered_set<std::string> expected_names_;  // Filled when first needed.
  // For a diagnosis: the start of the source, and the rest of it once that is very short.
  std::string head_;
  std::string tail_;
  std::uint64_t list_entries_ = 0;  // LoD offsets and row ids so far.
  std::uint64_t seen_ = 0;          // Records passed.
};

}  // namespace loadcombine
