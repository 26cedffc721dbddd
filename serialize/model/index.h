// The pipeline's first step: from a model to its checked records. Only index.cc knows whether those
// are parsed on demand, as in Paddle's files, or were listed when the model was made.
#pragma once

#include <absl/functional/function_ref.h>

#include <functional>

#include "core/status.h"
#include "loadcombine/serialize/model.h"

namespace loadcombine {

// All that is known of a model beside its records.
struct ModelInfo {
  std::string format;  // As FormatOf gives it.
  Metadata metadata;   // What the file carries.
  // What else is known, and goes into a converted file's metadata: "config" and "linear_layout".
  Metadata context;
  // The Paddle variable that a record stands for, by the record's name, where that is known.
  std::map<std::string, std::string> variables;
  // Set if the records have range checksums. Verifies those of the files that no load or conversion
  // has, such as of what is left out, so call it after one.
  std::function<absl::Status()> verify_checksums;
  // A fault that a load only warns of, and that fails Verify, such as a stale index of shards.
  absl::Status defect;

  bool is_as_stored = false;        // The records are Paddle's files', with no edit.
  bool has_unread_content = false;  // The files can hold more than the records, as a pickle can.
  bool needs_index = false;         // It needs its names and metadata, so cannot be plain.
};

// No record has a view, and every source can seek.
struct RecordList : ModelInfo {
  std::vector<Record> records;
};

// `model` with these records in place of its own. Its parts are still watched for changes.
Model WithRecords(RecordList list, Model model = {});

// First replaces each part that cannot seek with a copy in memory.
absl::StatusOr<RecordList> ListRecords(Model& model);

// BuildIndex for a caller that goes on to read the records: remote sources have read-ahead.
absl::StatusOr<std::vector<Record>> WalkRecords(const Model& model);

// The same, with a call for each record at the one moment when a stream can give its payload.
using RecordVisitor = absl::FunctionRef<absl::Status(const Record&)>;
absl::StatusOr<std::vector<Record>> WalkRecords(const Model& model, RecordVisitor at_payload);

// `records` are the model's, or the first of them. With none, a Paddle file counts as plain.
ModelInfo InfoOf(const Model& model, std::span<const Record> records = {});

// What is known of the records without a read: nothing, for Paddle's files without a program.
std::vector<RecordSpec> DeclaredRecords(const Model& model);

// Whether what was found is as a RecordSpec expects.
bool Fits(const Shape& found, const Shape& expected);
bool Fits(DataType found, const RecordSpec& spec);

// Runs ModelInfo::verify_checksums, if there is one.
absl::Status VerifyFormatChecksums(const Model& model);

// What Verify reads of a model: all but its unsupported tensors. Fails with ModelInfo::defect.
absl::StatusOr<Model> VerifiablePartOf(const Model& model);

// The names of the tensors that Verify passes over.
std::vector<std::string> UnverifiableNames(const Model& model);

// The size of the payload. Nothing for an unsupported tensor.
std::optional<std::uint64_t> StoredSizeOf(const Record& record);

// Whether BuildIndex would succeed on a model of one part. An error only if a read fails.
absl::StatusOr<bool> Parses(const Model& model);

bool CanSeek(const Model& model);

}  // namespace loadcombine
