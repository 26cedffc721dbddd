#include "serialize/index.h"

#include <algorithm>

#include "serialize/record_walker.h"

namespace loadcombine {

absl::StatusOr<std::vector<Record>> WalkRecords(
    const Model& model, absl::FunctionRef<absl::Status(const Record&)> at_payload) {
  std::vector<Record> records;
  for (const ModelPart& part : model.parts) {
    if (part.source == nullptr) return InvalidArgument("a part of the model has no source");
    if (part.expected && model.parts.size() == 1) records.reserve(part.expected->size() + 1);
    RecordWalker walker(model, part);
    while (true) {
      Record& record = records.emplace_back();
      LC_ASSIGN_OR_RETURN(const bool is_record, walker.Next(record));
      if (!is_record) break;
      const absl::Status status = at_payload(record);
      // A stream's header can claim any size. Only its end tells damage from a lack of memory.
      if (status.ok() || absl::IsResourceExhausted(status)) {
        LC_RETURN_IF_ERROR(walker.SkipPayload(record));
      }
      LC_RETURN_IF_ERROR(status);
    }
    records.pop_back();
  }
  return records;
}

absl::StatusOr<bool> Parses(const Model& model) {
  RecordWalker walker(model, model.parts.front(), /*diagnoses=*/false);
  absl::Status status;
  while (status.ok()) {
    Record record;
    const absl::StatusOr<bool> is_record = walker.Next(record);
    if (is_record.ok() && !*is_record) return true;
    status = is_record.ok() ? walker.SkipPayload(record) : is_record.status();
  }
  if (IsAboutTheBytes(status)) return false;
  return status;
}

bool CanSeek(const Model& model) {
  return std::all_of(model.parts.begin(), model.parts.end(),
                     [](const ModelPart& part) { return part.source && part.source->size(); });
}

absl::StatusOr<std::vector<Record>> BuildIndex(const Model& model) {
  return WithoutExceptions(
      [&] { return WalkRecords(model, [](const Record&) { return absl::OkStatus(); }); });
}

}  // namespace loadcombine
