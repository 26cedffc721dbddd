// Makes a model of a caller's records, after the checks that a format's reader would have made.
#include <algorithm>
#include <unordered_set>

#include "convert/views/gatherer.h"
#include "loadcombine/convert/open.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/format/raw_types.h"
#include "serialize/format/record_codec.h"
#include "serialize/load/upcoming_records.h"
#include "serialize/model/index.h"

namespace loadcombine {
namespace {

absl::Status CheckTensorRecord(const Record& record, const Limits& limits) {
  LC_RETURN_IF_ERROR(limits.Check(Limit::kRank, record.shape.size()));
  LC_RETURN_IF_ERROR(CheckRawElements(record));
  LC_ASSIGN_OR_RETURN(const std::uint64_t bytes, ByteSize(record.dtype, record.shape));
  LC_RETURN_IF_ERROR(record.kind == RecordKind::kDense
                         ? CheckLoD(record.lod, record.shape)
                         : CheckRows(record.rows.size(), record.shape));
  if (record.view) {
    return IsInPayload(*record.view, record) ? absl::OkStatus()
                                             : InvalidArgument("the view leaves the payload");
  }
  if (bytes == record.bytes) return absl::OkStatus();
  return InvalidArgument(NameOf(record.dtype), " ", ToString(record.shape), " takes ",
                         Counted(bytes, "byte"), ", not ", record.bytes);
}

absl::Status CheckCallersRecord(const Record& record, const Limits& limits) {
  if (record.unsupported) return absl::OkStatus();
  const std::optional<std::uint64_t> size = record.source->size();
  if (!size) return InvalidArgument("the source cannot seek");
  const std::uint64_t rest = *size - std::min(record.offset, *size);
  if (record.bytes > rest) return CutShort("the payload", record.offset, record.bytes, rest);
  if (record.kind != RecordKind::kVocab) return CheckTensorRecord(record, limits);
  return record.view ? InvalidArgument("a vocabulary cannot have a view") : absl::OkStatus();
}

}  // namespace

absl::StatusOr<Model> ModelFromRecords(std::vector<Record> records, Metadata metadata,
                                       const Limits& limits) {
  return WithoutExceptions([&]() -> absl::StatusOr<Model> {
    LC_RETURN_IF_ERROR(limits.Check(Limit::kRecords, records.size()));
    GiveReadAhead(records);
    Model model{.limits = limits};
    std::unordered_set<std::string> keys;
    std::unordered_set<const ByteSource*> sources;
    const Gatherer gatherer;
    for (Record& record : records) {
      record.number = &record - records.data();
      if (record.source == nullptr)
        return InvalidArgument("record ", record.number, " has no source");
      if (const absl::Status status = CheckCallersRecord(record, limits); !status.ok())
        return Annotate(Describe(record), status);
      if (!keys.insert(KeyOf(record)).second)
        return InvalidArgument("two records are named \"", Printable(KeyOf(record)), "\"");

      if (sources.insert(record.source.get()).second) model.parts.push_back({record.source});
      record = gatherer.Resolve(std::move(record));
    }
    RestoreSources(model.parts);
    return WithRecords({{.format = "records", .metadata = std::move(metadata)}, std::move(records)},
                       std::move(model));
  });
}

}  // namespace loadcombine
