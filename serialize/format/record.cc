#include "loadcombine/serialize/record.h"

#include "core/status.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine {
namespace {

View WholeOf(const Record& record) {
  View view{0, record.shape};
  auto stride = static_cast<std::int64_t>(SizeOf(record.dtype));
  for (std::size_t axis = record.shape.size(); axis-- > 0; stride *= record.shape[axis]) {
    view.strides[axis] = stride;
  }
  return view;
}

}  // namespace

std::string_view NameOf(RecordKind kind) {
  if (kind == RecordKind::kDense) return "dense";
  return kind == RecordKind::kVocab ? "vocab" : "selected_rows";
}

std::string KeyOf(const Record& record) { return record.name ? *record.name : Cat(record.number); }

std::string_view TypeNameOf(const Record& record) {
  return record.unsupported ? std::string_view(record.unsupported->type) : NameOf(record.dtype);
}

absl::Status CheckSupported(const Record& record) {
  if (!record.unsupported) return absl::OkStatus();
  return Unsupported(Describe(record), ": ", record.unsupported->reason);
}

std::uint64_t LoadedBytes(const Record& record) {
  return record.view ? ByteSize(record.dtype, record.shape).value_or(0) : record.bytes;
}

absl::StatusOr<Record> Slice(Record record, std::span<const Range> ranges) {
  LC_RETURN_IF_ERROR(CheckSupported(record));
  if (record.kind != RecordKind::kDense || ranges.size() > record.shape.size()) {
    return absl::OutOfRangeError(
        Cat(Describe(record), ": this is not a dense tensor with axis ", std::ssize(ranges) - 1));
  }
  View view = record.view ? *record.view : WholeOf(record);
  for (std::size_t axis = 0; axis < ranges.size(); ++axis) {
    const auto [begin, end, step] = ranges[axis];
    std::int64_t& size = record.shape[axis];
    if (begin < 0 || begin > end || end > size || step < 1) {
      return absl::OutOfRangeError(Cat(Describe(record), ": axis ", axis, " has ", size,
                                       " positions, and none from ", begin, " to ", end, " by ",
                                       step));
    }
    size = begin == end ? 0 : (end - begin - 1) / step + 1;
    view.start += begin * view.strides[axis];
    if (size > 1) view.strides[axis] *= step;
  }
  record.view = std::move(view);
  record.lod.clear();
  return record;
}

std::string Describe(const Record& record) {
  return Cat(record.source->name(), ": record ", record.number,
             record.name ? Cat(" (", Printable(*record.name), ")") : "", " at offset ",
             record.header_offset);
}

}  // namespace loadcombine
