#include "loadcombine/serialize/record.h"

#include "core/status.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine {

std::string_view NameOf(RecordKind kind) {
  if (kind == RecordKind::kDense) return "dense";
  return kind == RecordKind::kVocab ? "vocab" : "selected_rows";
}

absl::StatusOr<Record> SliceRows(Record record, std::int64_t begin, std::int64_t end) {
  if (record.kind != RecordKind::kDense || record.shape.empty() || begin < 0 || begin > end ||
      end > record.shape[0]) {
    return absl::OutOfRangeError(Cat(Describe(record), ": there are no rows ", begin, " to ", end));
  }
  const std::uint64_t row_bytes = record.bytes == 0 ? 0 : record.bytes / record.shape[0];
  record.offset += begin * row_bytes;
  record.bytes = (end - begin) * row_bytes;
  record.shape[0] = end - begin;
  record.lod.clear();
  return record;
}

std::string Describe(const Record& record) {
  return Cat(record.source->name(), ": record ", record.number,
             record.name ? Cat(" (", Printable(*record.name), ")") : "", " at offset ",
             record.header_offset);
}

}  // namespace loadcombine
