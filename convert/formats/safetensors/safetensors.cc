#include "convert/formats/safetensors/safetensors.h"

#include <algorithm>

#include "convert/formats/carried_metadata.h"
#include "convert/json/json_reader.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/cursor.h"

namespace loadcombine {
namespace {

absl::StatusOr<Shape> CountsIn(const simdjson::simdjson_result<simdjson::dom::element>& value,
                               std::string_view field) {
  const auto bad = [&] {
    return InvalidArgument("\"", field, "\" is not a list of counts; the header is damaged");
  };
  simdjson::dom::array items;
  if (value.get(items) != simdjson::SUCCESS) return bad();
  Shape counts;
  for (const simdjson::dom::element item : items) {
    if (item.get(counts.emplace_back()) != simdjson::SUCCESS || counts.back() < 0) return bad();
  }
  return counts;
}

// Its offset is counted from the start of the data.
absl::StatusOr<Record> RecordOfEntry(const simdjson::dom::element& entry, const Limits& limits) {
  std::string_view type;
  if (entry["dtype"].get(type) != simdjson::SUCCESS)
    return InvalidArgument("it has no dtype; the header is damaged");
  const auto* known = std::find_if(kSafetensorsTypes.begin(), kSafetensorsTypes.end(),
                                   [&](const auto& each) { return each.first == type; });
  if (known == kSafetensorsTypes.end())
    return Unsupported("the type ", Printable(type), " is not supported");
  Record record{.dtype = known->second};
  LC_ASSIGN_OR_RETURN(record.shape, CountsIn(entry["shape"], "shape"));
  LC_RETURN_IF_ERROR(limits.Check(Limit::kRank, record.shape.size()));
  LC_ASSIGN_OR_RETURN(record.bytes, ByteSize(record.dtype, record.shape));
  LC_ASSIGN_OR_RETURN(const Shape range, CountsIn(entry["data_offsets"], "data_offsets"));
  if (range.size() != 2 || std::cmp_not_equal(range[1] - range[0], record.bytes)) {
    return InvalidArgument("shape ", ToString(record.shape), " needs ",
                           Counted(record.bytes, "byte"),
                           ", which its offsets do not span; the header is damaged");
  }
  record.offset = range[0];
  return record;
}

absl::StatusOr<Metadata> MetadataOfEntry(const simdjson::dom::element& entry) {
  const auto bad = [] {
    return InvalidArgument(kSafetensorsMetadataKey, " is not a map of strings");
  };
  Metadata metadata;
  if (entry.is_null()) return metadata;
  simdjson::dom::object strings;
  if (entry.get(strings) != simdjson::SUCCESS) return bad();
  for (const auto [key, value] : strings) {
    std::string_view text;
    if (value.get(text) != simdjson::SUCCESS) return bad();
    metadata[std::string(key)] = text;
  }
  return metadata;
}

// Puts the records in file order, in which they must follow each other from `offset` to the end.
absl::Status PlaceEndToEnd(std::vector<Record>& records, const std::shared_ptr<ByteSource>& file,
                           std::uint64_t offset) {
  std::stable_sort(records.begin(), records.end(), [](const Record& a, const Record& b) {
    return std::pair(a.offset, a.bytes) < std::pair(b.offset, b.bytes);
  });
  const std::uint64_t data_start = offset;
  for (Record& record : records) {
    const auto name = [&] { return Printable(KeyOf(record)); };
    record.source = file;
    record.header_offset = record.offset += data_start;
    if (record.offset != offset) {
      return InvalidArgument(name(), " starts at offset ", record.offset,
                             " but what is before it ends at ", offset, "; the header is damaged");
    }
    const std::uint64_t rest = file->size().value_or(0) - offset;
    if (record.bytes > rest) return CutShort(name(), offset, record.bytes, rest);
    offset += record.bytes;
  }
  return CheckEndsAt(*file, offset);
}

}  // namespace

absl::StatusOr<Checkpoint> ReadSafetensors(const InputFile& input, const OpenOptions& options) {
  const std::shared_ptr<ByteSource>& file = input.source;
  Cursor cursor(*file);
  LC_ASSIGN_OR_RETURN(const auto header_bytes, cursor.Read<std::uint64_t>("the header's length"));
  if (header_bytes > kMaxSafetensorsHeaderBytes) {
    return InvalidArgument("the header claims ", header_bytes, " bytes, and safetensors allows ",
                           kMaxSafetensorsHeaderBytes, "; the file is damaged");
  }
  LC_RETURN_IF_ERROR(Annotate("the header", options.limits.Check(Limit::kProgram, header_bytes)));
  LC_ASSIGN_OR_RETURN(const std::string_view text, cursor.Take(header_bytes, "the header"));
  simdjson::dom::parser parser;
  LC_ASSIGN_OR_RETURN(const simdjson::dom::object header,
                      ParseJsonObject(parser, text, "the safetensors header"));

  Checkpoint checkpoint;
  for (const auto [name, entry] : header) {
    if (name == kSafetensorsMetadataKey) {
      LC_ASSIGN_OR_RETURN(checkpoint.metadata, MetadataOfEntry(entry));
      continue;
    }
    LC_RETURN_IF_ERROR(options.limits.Check(Limit::kRecords, checkpoint.records.size() + 1));
    absl::StatusOr<Record> record = RecordOfEntry(entry, options.limits);
    if (!record.ok()) return Annotate(Printable(name), record.status());
    checkpoint.records.emplace_back(*std::move(record)).name = name;
  }
  LC_RETURN_IF_ERROR(PlaceEndToEnd(checkpoint.records, file, cursor.offset()));
  const auto framework = checkpoint.metadata.find("format");
  if (framework != checkpoint.metadata.end() && framework->second == "pt")
    checkpoint.context[kLayoutKey] = kTorchLayout;
  return checkpoint;
}

}  // namespace loadcombine
