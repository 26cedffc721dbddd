// Walks the headers of one source, and holds them to what was expected.
#pragma once

#include <optional>
#include <string>

#include "loadcombine/serialize/model.h"
#include "serialize/cursor.h"
#include "serialize/seal_checker.h"

namespace loadcombine {

// Errors name the source, and the record where there is one.
class RecordWalker {
 public:
  // Borrows both. `part` is one of `model`'s.
  RecordWalker(const Model& model, const ModelPart& part);

  // Fills in a blank `record`. False after the last. Call SkipPayload before the next call.
  absl::StatusOr<bool> Next(Record& record);

  // Moves past `record`. On a stream, its payload can be read until this call.
  absl::Status SkipPayload(const Record& record);

 private:
  absl::Status ReadRecord(const RecordSpec* spec, Record& record);
  bool IsMisnamed(const Record& record, const RecordSpec& spec);
  absl::Status Mismatch(const Record& record, std::string_view difference);
  absl::Status Surplus();
  std::optional<std::uint64_t> CountToEnd();
  std::string Expectation() const;
  absl::Status Explain(const std::string& place, const absl::Status& error) const;

  const Model& model_;
  const ModelPart& part_;
  Cursor cursor_;
  SealChecker seals_;
  absl::flat_hash_set<std::string> expected_names_;  // Filled when first needed.
  std::string head_;        // The start of the source, kept for a diagnosis.
  std::uint64_t seen_ = 0;  // Records passed.
};

}  // namespace loadcombine
