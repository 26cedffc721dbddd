#include "loadcombine/serialize/record.h"

#include "core/status.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine {

std::string_view NameOf(RecordKind kind) {
  if (kind == RecordKind::kDense) return "dense";
  return kind == RecordKind::kVocab ? "vocab" : "selected_rows";
}

std::string Describe(const Record& record) {
  return Cat(record.source->name(), ": record ", record.number,
             record.name ? Cat(" (", Printable(*record.name), ")") : "", " at offset ",
             record.header_offset);
}

}  // namespace loadcombine
