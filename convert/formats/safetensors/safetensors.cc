#include "convert/formats/safetensors/safetensors.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "convert/formats/carried_metadata.h"
#include "convert/json/json_reader.h"
#include "convert/views/payloads.h"
#include "core/interruption.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/format/raw_types.h"
#include "serialize/io/cursor.h"

namespace loadcombine {
namespace {

constexpr const char* kUnknownField = "an unknown or repeated field of the header";

struct ParsedSafetensors {
  Checkpoint checkpoint;
  bool is_own = false;  // See kOwnHeaderPadding.
  bool has_metadata = false;
  absl::Status tolerated;  // The first flaw for which the safetensors library would refuse it.
};

absl::Status GivenTwice(std::string_view what) {
  return InvalidArgument(Printable(what), " is given twice; the header is damaged");
}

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

constexpr auto kSafetensorsTypes = std::to_array<std::pair<std::string_view, DataType>>({
    {"F32", DataType::kFloat32},
    {"F16", DataType::kFloat16},
    {"BF16", DataType::kBFloat16},
    {"F64", DataType::kFloat64},
    {"F8_E4M3", DataType::kFloat8E4M3FN},
    {"F8_E5M2", DataType::kFloat8E5M2},
    {"BOOL", DataType::kBool},
    {"I8", DataType::kInt8},
    {"I16", DataType::kInt16},
    {"I32", DataType::kInt32},
    {"I64", DataType::kInt64},
    {"U8", DataType::kUInt8},
    {"U16", DataType::kUInt16},
    {"U32", DataType::kUInt32},
    {"U64", DataType::kUInt64},
    {"C64", DataType::kComplex64},
});

constexpr auto kSafetensorsRawTypes = std::to_array<std::pair<std::string_view, RawType>>({
    {"F4", kFloat4E2M1},
    {"F6_E2M3", kFloat6E2M3},
    {"F6_E3M2", kFloat6E3M2},
    {"F8_E8M0", kFloat8E8M0},
    {"F8_E4M3FNUZ", kFloat8E4M3FNUZ},
    {"F8_E5M2FNUZ", kFloat8E5M2FNUZ},
});

template <typename Table>
std::optional<typename Table::value_type::second_type> FindSafetensorsType(const Table& table,
                                                                           std::string_view type) {
  for (const auto& [name, value] : table) {
    if (name == type) return value;
  }
  return std::nullopt;
}

// Sets the type, the shape and the size.
absl::Status SetSafetensorsType(Record& record, std::string_view type, const Shape& shape) {
  if (const std::optional<RawType> raw = FindSafetensorsType(kSafetensorsRawTypes, type))
    return SetRawType(record, *raw, shape);
  const std::optional<DataType> dtype = FindSafetensorsType(kSafetensorsTypes, type);
  if (!dtype)
    record.unsupported = std::make_shared<UnsupportedTensor>(UnsupportedTensor{Printable(type)});
  record.dtype = dtype.value_or(DataType::kUInt8);
  record.shape = shape;
  LC_ASSIGN_OR_RETURN(record.bytes, ByteSize(record.dtype, shape));
  return absl::OkStatus();
}

// Its offset is counted from the start of the data. An unsupported one has only its type so far.
absl::StatusOr<Record> RecordOfEntry(const simdjson::dom::element& entry, const Limits& limits) {
  std::string_view type;
  if (entry["dtype"].get(type) != simdjson::SUCCESS)
    return InvalidArgument("it has no dtype; the header is damaged");
  LC_ASSIGN_OR_RETURN(const Shape shape, CountsIn(entry["shape"], "shape"));
  LC_RETURN_IF_ERROR(limits.Check(Limit::kRank, shape.size()));
  Record record;
  LC_RETURN_IF_ERROR(SetSafetensorsType(record, type, shape));

  LC_ASSIGN_OR_RETURN(const Shape range, CountsIn(entry["data_offsets"], "data_offsets"));
  const bool is_range = range.size() == 2 && range[0] <= range[1];
  if (!record.unsupported && (!is_range || std::cmp_not_equal(range[1] - range[0], record.bytes))) {
    return InvalidArgument("shape ", ToString(shape), " needs ", Counted(record.bytes, "byte"),
                           ", which its offsets do not span; the header is damaged");
  }
  if (!is_range) return InvalidArgument("its offsets are not a range; the header is damaged");
  record.offset = range[0];
  record.bytes = range[1] - range[0];
  return record;
}

// For a record of an unsupported type that has been placed in its file. An unknown type may be a
// damaged one, so its bytes do not count as read.
Record WithRefusingSource(const Record& placed) {
  const std::string& type = placed.unsupported->type;
  Record record = UnsupportedRecord(placed.source, type,
                                    Cat("the type ", type, " is not supported"), placed.shape);
  record.name = placed.name;
  record.header_offset = placed.header_offset;
  return record;
}

// `entry` is a tensor's, and so an object with at least the three fields.
absl::Status OmitOtherFields(std::string_view name, const simdjson::dom::element& entry,
                             const Limits& limits, ParsedSafetensors& parsed) {
  constexpr std::size_t kMaxNameBytes = 256;
  simdjson::dom::object fields;
  if (entry.get(fields) != simdjson::SUCCESS || fields.size() == 3) return absl::OkStatus();
  const std::vector<std::string_view> known = {"dtype", "shape", "data_offsets"};
  std::vector<std::string_view> unseen = known;
  std::vector<Omission>& omitted = parsed.checkpoint.omitted;
  for (const auto [field, value] : fields) {
    if (std::erase(unseen, field) > 0) continue;
    LC_RETURN_IF_ERROR(limits.Check(Limit::kRecords, omitted.size() + 1));
    const std::string path = Cat(name.substr(0, kMaxNameBytes), ".", field);
    omitted.push_back({path, kUnknownField});
    if (std::ranges::count(known, field) > 0) parsed.tolerated.Update(GivenTwice(path));
  }
  return absl::OkStatus();
}

absl::Status AddSafetensorsMetadata(const simdjson::dom::element& entry, const Limits& limits,
                                    Checkpoint& checkpoint) {
  const auto bad = [] {
    return InvalidArgument(kSafetensorsMetadataKey, " is not a map of strings");
  };
  if (entry.is_null()) return absl::OkStatus();
  simdjson::dom::object strings;
  if (entry.get(strings) != simdjson::SUCCESS) return bad();
  for (const auto [key, value] : strings) {
    std::string_view text;
    if (value.get(text) != simdjson::SUCCESS) return bad();
    if (checkpoint.metadata.insert_or_assign(std::string(key), text).second) continue;
    LC_RETURN_IF_ERROR(limits.Check(Limit::kRecords, checkpoint.omitted.size() + 1));
    checkpoint.omitted.push_back({Cat(kSafetensorsMetadataKey, ".", key), kUnknownField});
  }
  return absl::OkStatus();
}

// PaddleNLP saves through NumPy, and says "np". safetensors.paddle says nothing.
Checkpoint::UInt16 UInt16OfFramework(std::string_view framework) {
  if (framework == "paddle" || framework == "pd") return Checkpoint::UInt16::kBFloat16;
  return framework.empty() || framework == "np" ? Checkpoint::UInt16::kLikelyIntegers
                                                : Checkpoint::UInt16::kIntegers;
}

// Stable. It sorts keys, since moving whole records many times is slow and cannot be interrupted.
absl::Status SortByOffset(std::vector<Record>& records) {
  std::vector<std::tuple<std::uint64_t, std::uint64_t, std::size_t>> keys;
  keys.reserve(records.size());
  for (const Record& record : records) keys.emplace_back(record.offset, record.bytes, keys.size());
  if (std::is_sorted(keys.begin(), keys.end())) return absl::OkStatus();
  std::sort(keys.begin(), keys.end());

  std::vector<Record> sorted;
  sorted.reserve(records.size());
  for (const auto& [offset, bytes, position] : keys) {
    LC_RETURN_IF_ERROR(CheckInterruptionAt(sorted.size()));
    sorted.push_back(std::move(records[position]));
  }
  records = std::move(sorted);
  return absl::OkStatus();
}

// Puts the records in file order, in which they must follow each other from `offset` to the end.
absl::Status PlaceEndToEnd(std::vector<Record>& records, const std::shared_ptr<ByteSource>& file,
                           std::uint64_t offset) {
  LC_RETURN_IF_ERROR(SortByOffset(records));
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
    if (record.unsupported) record = WithRefusingSource(record);
  }
  return CheckEndsAt(*file, offset);
}

absl::StatusOr<ParsedSafetensors> ParseSafetensors(const std::shared_ptr<ByteSource>& file,
                                                   const Limits& limits) {
  Cursor cursor(*file);
  LC_ASSIGN_OR_RETURN(const auto header_bytes, cursor.Read<std::uint64_t>("the header's length"));
  if (header_bytes > kMaxSafetensorsHeaderBytes) {
    return InvalidArgument("the header claims ", header_bytes, " bytes, and safetensors allows ",
                           kMaxSafetensorsHeaderBytes, "; the file is damaged");
  }
  LC_RETURN_IF_ERROR(Annotate("the header", limits.Check(Limit::kProgram, header_bytes)));
  LC_ASSIGN_OR_RETURN(const std::string_view text, cursor.Take(header_bytes, "the header"));
  ParsedSafetensors parsed;
  parsed.is_own = text.ends_with(kOwnHeaderPadding) && cursor.offset() % kBufferAlignment == 0;
  simdjson::dom::parser parser;
  LC_ASSIGN_OR_RETURN(const simdjson::dom::object header,
                      ParseJsonObject(parser, text, "the safetensors header"));
  if (text.starts_with("\xef\xbb\xbf"))
    parsed.tolerated = InvalidArgument("the header starts with a byte order mark");

  Checkpoint& checkpoint = parsed.checkpoint;
  std::size_t metadata_entries = 0;
  for (const auto [name, entry] : header) {
    if (name == kSafetensorsMetadataKey) {
      LC_RETURN_IF_ERROR(AddSafetensorsMetadata(entry, limits, checkpoint));
      parsed.has_metadata |= !entry.is_null();
      if (++metadata_entries > 1) parsed.tolerated.Update(GivenTwice(name));
      continue;
    }
    LC_RETURN_IF_ERROR(limits.Check(Limit::kRecords, checkpoint.records.size() + 1));
    absl::StatusOr<Record> record = RecordOfEntry(entry, limits);
    if (!record.ok()) return Annotate(Printable(name), record.status());
    checkpoint.records.emplace_back(*std::move(record)).name = name;
    LC_RETURN_IF_ERROR(OmitOtherFields(name, entry, limits, parsed));
  }
  LC_RETURN_IF_ERROR(PlaceEndToEnd(checkpoint.records, file, cursor.offset()));
  return parsed;
}

absl::StatusOr<SafetensorsHeader> StrictHeaderOf(const std::shared_ptr<ByteSource>& file) {
  Limits limits;
  LC_RETURN_IF_ERROR(limits.Set("rank=64"));  // That library has no limit, and this is NumPy's.
  LC_ASSIGN_OR_RETURN(ParsedSafetensors parsed, ParseSafetensors(file, limits));
  LC_RETURN_IF_ERROR(parsed.tolerated);

  SafetensorsHeader header{.records = std::move(parsed.checkpoint.records)};
  if (parsed.has_metadata) header.metadata = std::move(parsed.checkpoint.metadata);
  header.positions.reserve(header.records.size());
  for (Record& record : header.records) {
    record.number = header.positions.size();
    const std::string_view name = record.name ? *record.name : std::string_view();
    if (!header.positions.emplace(name, record.number).second) return GivenTwice(name);
    if (record.unsupported)
      return InvalidArgument(Printable(name), ": there is no type ", record.unsupported->type);
    LC_RETURN_IF_ERROR(CheckEndsOnByte(record));
  }
  return header;
}

}  // namespace

absl::StatusOr<SafetensorsHeader> ReadSafetensorsHeader(const std::shared_ptr<ByteSource>& file) {
  absl::StatusOr<SafetensorsHeader> header =
      WithoutExceptions([&] { return StrictHeaderOf(file); });
  if (!header.ok()) return Annotate(file->name(), header.status());
  return header;
}

std::string_view SafetensorsTypeOf(const Record& record) {
  if (record.raw) {
    for (const auto& [name, type] : kSafetensorsRawTypes) {
      if (type.name == record.raw->type.name) return name;
    }
    return "";
  }
  const auto* type = std::find_if(kSafetensorsTypes.begin(), kSafetensorsTypes.end(),
                                  [&](const auto& each) { return each.second == record.dtype; });
  return type != kSafetensorsTypes.end() ? type->first : "";
}

absl::Status CheckEndsOnByte(const Record& record) {
  if (!record.raw) return absl::OkStatus();
  const Shape shape = ElementShapeOf(record);
  if (ByteSize(DataType::kUInt8, shape).value_or(0) % record.raw->type.block_elements == 0)
    return absl::OkStatus();
  return InvalidArgument(Printable(KeyOf(record)), ": ", TypeNameOf(record), " ", ToString(shape),
                         " ends within a byte, which safetensors does not allow");
}

absl::StatusOr<Checkpoint> ReadSafetensors(const InputFile& input, const OpenOptions& options) {
  LC_ASSIGN_OR_RETURN(ParsedSafetensors parsed, ParseSafetensors(input.source, options.limits));
  Checkpoint checkpoint = std::move(parsed.checkpoint);
  const auto found = checkpoint.metadata.find("format");
  const std::string framework = found != checkpoint.metadata.end() ? found->second : "";
  if (framework == "pt") checkpoint.context[kLayoutKey] = kTorchLayout;
  // The caller of our writer may still have had its arrays from Paddle.
  if (!parsed.is_own || !framework.empty() || options.uint16_as_bfloat16)
    checkpoint.uint16 = UInt16OfFramework(framework);
  return checkpoint;
}

}  // namespace loadcombine
