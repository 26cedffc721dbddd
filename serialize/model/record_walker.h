// Walks the headers of one source, and checks them against what was expected.
#pragma once

#include <optional>
#include <string>
#include <unordered_set>

#include "loadcombine/serialize/model.h"
#include "serialize/diagnosis/diagnosis.h"
#include "serialize/format/record_metadata.h"
#include "serialize/io/cursor.h"

namespace loadcombine {

// Errors name the source, and the record where there is one.
class RecordWalker {
 public:
  // Borrows both. `part` is one of `model`'s. Without `diagnoses`, no read is spent on wording an
  // error, and only IsParseError should be asked of it.
  RecordWalker(const Model& model, const ModelPart& part, bool diagnoses = true);

  // Fills in a blank `record`. False after the last. Call SkipPayload before the next call.
  absl::StatusOr<bool> Next(Record& record);

  // Moves past `record`. On a stream, its payload can be read until this call.
  absl::Status SkipPayload(const Record& record);

 private:
  using Problem = WalkFailure::Problem;

  void Locate(const RecordSpec* spec, Record& record) const;
  absl::StatusOr<bool> AtEnd(const Record& next) const;
  std::optional<WalkFailure> ReadRecord(const RecordSpec* spec, Record& record);
  std::optional<Problem> Compare(const RecordSpec& spec, const Record& record);
  bool IsMisnamed(const Record& record, const RecordSpec& spec);

  // These collect the facts for a diagnosis.
  bool StartsAsTensor();
  bool IsVocabAt(std::uint64_t offset) const;
  absl::Status WrongKind(const RecordSpec& spec, Record record, absl::Status error) const;
  WalkFailure Failure(Problem problem, const Record& record, absl::Status error = {}) const;
  absl::Status CountToEnd(WalkFailure& failure);
  absl::Status TrailingData(const Record& next);
  absl::Status ReportWithTrailingBytes(WalkFailure& failure);
  absl::Status Report(const WalkFailure& failure) const;

  const Model& model_;
  const ModelPart& part_;
  bool diagnoses_;
  Cursor cursor_;
  IndexChecker index_checker_;
  std::unordered_set<std::string> expected_names_;  // Filled when first needed.
  std::string head_;                                // As in WalkFailure.
  std::string tail_;
  std::uint64_t list_entries_ = 0;  // LoD offsets and row ids so far.
  std::uint64_t seen_ = 0;          // Records passed.
};

}  // namespace loadcombine
