#include "serialize/index.h"

#include <algorithm>

#include "serialize/record_walker.h"

namespace loadcombine {

absl::StatusOr<std::vector<Record>> WalkRecords(
    const Model& model, absl::FunctionRef<absl::Status(const Record&)> at_payload) {
  std::vector<Record> records;
  for (const ModelPart& part : model.parts) {
    if (part.source == nullptr) return InvalidArgument("a part of the model has no source");
    if (part.expected && model.parts.size() == 1) records.reserve(part.expected->size());
    RecordWalker walker(model, part);
    while (true) {
      LC_ASSIGN_OR_RETURN(std::optional<Record> record, walker.Next());
      if (!record) break;
      const absl::Status status = at_payload(*record);
      // A stream's header can claim any size. Only its end tells damage from a lack of memory.
      if (status.ok() || absl::IsResourceExhausted(status)) {
        LC_RETURN_IF_ERROR(walker.SkipPayload(*record));
      }
      LC_RETURN_IF_ERROR(status);
      records.push_back(*std::move(record));
    }
  }
  return records;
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
