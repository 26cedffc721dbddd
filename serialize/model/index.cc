#include "serialize/model/index.h"

#include <algorithm>

#include "serialize/format/block_sums.h"
#include "serialize/model/ready_index.h"
#include "serialize/model/record_walker.h"

namespace loadcombine {
namespace {

// Keeping a record costs far more than walking past it. So beyond this many, the rest are counted
// first, which finds too many or a bad one cheaply.
constexpr std::size_t kMostRecordsUncounted = (1 << 17) - 1;

absl::StatusOr<std::size_t> CountRecords(RecordWalker walker) {
  for (std::size_t count = 0;; ++count) {
    Record record;
    LC_ASSIGN_OR_RETURN(const bool is_record, walker.Next(record));
    if (!is_record) return count;
    LC_RETURN_IF_ERROR(walker.SkipPayload(record));
  }
}

}  // namespace

absl::StatusOr<std::vector<Record>> WalkRecords(
    const Model& model, absl::FunctionRef<absl::Status(const Record&)> at_payload) {
  if (model.index) {
    for (const Record& record : model.index->records) LC_RETURN_IF_ERROR(at_payload(record));
    return model.index->records;
  }
  std::vector<Record> records;
  for (const ModelPart& part : model.parts) {
    if (part.source == nullptr) return InvalidArgument("a part of the model has no source");
    if (part.expected && model.parts.size() == 1) records.reserve(part.expected->size() + 1);
    RecordWalker walker(model, part);
    while (true) {
      if (records.size() == kMostRecordsUncounted && !part.expected && part.source->size()) {
        LC_ASSIGN_OR_RETURN(const std::size_t count, CountRecords({model, part}));
        records.reserve(count + 1);
      }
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
  const absl::Status status =
      CountRecords({model, model.parts.front(), /*diagnoses=*/false}).status();
  if (!IsAboutTheBytes(status)) return status;
  return status.ok();
}

bool CanSeek(const Model& model) {
  return std::all_of(model.parts.begin(), model.parts.end(),
                     [](const ModelPart& part) { return part.source && part.source->size(); });
}

absl::StatusOr<std::vector<Record>> BuildIndex(const Model& model) {
  return WithoutExceptions(
      [&] { return WalkRecords(model, [](const Record&) { return absl::OkStatus(); }); });
}

std::string_view FormatOf(const Model& model, std::span<const Record> records) {
  if (model.index) return model.index->format;
  return !records.empty() && records[0].seal ? "indexed" : "plain";
}

Metadata MetadataOf(const Model& model, std::span<const Record> records) {
  if (model.index) return model.index->metadata;
  return !records.empty() && records[0].seal ? *records[0].seal->metadata : Metadata();
}

absl::Status CheckOwnSums(const Model& model) {
  return model.index && model.index->check_sums ? model.index->check_sums() : absl::OkStatus();
}

}  // namespace loadcombine
