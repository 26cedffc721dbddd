// The fields and numbers are those of PayloadConfig and TensorMeta in PyTorch's export schema.
#include "convert/formats/pt2/payload_config.h"

#include <array>

#include "convert/json/json_reader.h"
#include "convert/views/payloads.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/format/raw_types.h"

namespace loadcombine {
namespace {

using Pt2Element = simdjson::simdjson_result<simdjson::dom::element>;

constexpr std::int64_t kPt2StridedLayout = 7;

constexpr auto kPt2ScalarTypes = std::to_array<std::pair<std::int64_t, std::string_view>>({
    {1, "uint8"},
    {2, "int8"},
    {3, "int16"},
    {4, "int32"},
    {5, "int64"},
    {6, "float16"},
    {7, "float32"},
    {8, "float64"},
    {9, "complex32"},
    {10, "complex64"},
    {11, "complex128"},
    {12, "bool"},
    {13, "bfloat16"},
    {28, "uint16"},
    {29, "float8_e4m3fn"},
    {30, "float8_e5m2"},
    {31, "float8_e4m3fnuz"},
    {32, "float8_e5m2fnuz"},
    {33, "float8_e8m0fnu"},
    {34, "uint32"},
    {35, "uint64"},
});

absl::Status BadPt2Field(std::string_view field) {
  return Malformed("its \"", field, "\" is missing or malformed; the file is damaged");
}

std::string NameOfScalarType(std::int64_t code) {
  for (const auto& [each, name] : kPt2ScalarTypes) {
    if (each == code) return Cat(name);
  }
  return Cat("ScalarType ", code);
}

absl::StatusOr<std::int64_t> Pt2Count(const Pt2Element& element, std::string_view field) {
  std::int64_t value = 0;
  if (element.get(value) != simdjson::SUCCESS || value < 0) return BadPt2Field(field);
  return value;
}

// Each size is a union, which in a program's inputs can also be a symbol.
absl::StatusOr<Shape> Pt2Sizes(const Pt2Element& meta, std::string_view field,
                               const Limits& limits) {
  simdjson::dom::array list;
  if (meta[field].get(list) != simdjson::SUCCESS) return BadPt2Field(field);
  Shape sizes;
  for (const simdjson::dom::element size : list) {
    LC_RETURN_IF_ERROR(limits.Check(Limit::kRank, sizes.size() + 1));
    LC_ASSIGN_OR_RETURN(sizes.emplace_back(), Pt2Count(size["as_int"], field));
  }
  return sizes;
}

absl::StatusOr<Pt2TensorMeta> ParseTensorMeta(const Pt2Element& meta, const Limits& limits) {
  LC_ASSIGN_OR_RETURN(const std::int64_t dtype, Pt2Count(meta["dtype"], "dtype"));
  LC_ASSIGN_OR_RETURN(const std::int64_t layout, Pt2Count(meta["layout"], "layout"));
  Pt2TensorMeta tensor{.dtype = NameOfScalarType(dtype), .is_strided = layout == kPt2StridedLayout};
  LC_ASSIGN_OR_RETURN(tensor.shape, Pt2Sizes(meta, "sizes", limits));
  LC_ASSIGN_OR_RETURN(tensor.strides, Pt2Sizes(meta, "strides", limits));
  LC_ASSIGN_OR_RETURN(tensor.start, Pt2Count(meta["storage_offset"]["as_int"], "storage_offset"));
  return tensor;
}

absl::StatusOr<Pt2Payload> ParsePayload(std::string_view name, simdjson::dom::element fields,
                                        const Limits& limits) {
  Pt2Payload payload{.name = Cat(name)};
  std::string_view member;
  if (fields["path_name"].get(member) != simdjson::SUCCESS) return BadPt2Field("path_name");
  payload.member = member;
  if (fields["use_pickle"].get(payload.is_pickled) != simdjson::SUCCESS)
    return BadPt2Field("use_pickle");

  const Pt2Element meta = fields["tensor_meta"];
  if (!meta.is_object()) {
    if (payload.is_pickled) return payload;
    return BadPt2Field("tensor_meta");
  }
  LC_ASSIGN_OR_RETURN(payload.tensor, ParseTensorMeta(meta, limits));
  return payload;
}

}  // namespace

absl::StatusOr<std::vector<Pt2Payload>> ParsePayloadConfig(std::string_view text,
                                                           const Limits& limits) {
  simdjson::dom::parser parser;
  LC_ASSIGN_OR_RETURN(const simdjson::dom::object top, ParseJsonObject(parser, text, "the config"));
  simdjson::dom::object config;
  if (top["config"].get(config) != simdjson::SUCCESS) return BadPt2Field("config");

  std::vector<Pt2Payload> payloads;
  for (const auto [name, fields] : config) {
    LC_RETURN_IF_ERROR(limits.Check(Limit::kRecords, payloads.size() + 1));
    absl::StatusOr<Pt2Payload> payload = ParsePayload(name, fields, limits);
    if (!payload.ok()) return Annotate(Printable(name), payload.status());
    payloads.push_back(*std::move(payload));
  }
  return payloads;
}

absl::StatusOr<Record> RecordOfPayload(const Pt2TensorMeta& tensor, const StorageBytes& storage) {
  const auto unsupported = [&](std::string type, std::string reason) {
    Record record =
        UnsupportedRecord(storage.source, std::move(type), std::move(reason), tensor.shape);
    record.header_offset = storage.offset;
    return record;
  };
  Record record = RecordOfStorage(storage);
  if (!SetTorchType(record, tensor.dtype))
    return unsupported(tensor.dtype, Cat("the type ", tensor.dtype, " is not supported"));
  if (!tensor.is_strided)
    return unsupported("unknown", "its layout is not a strided one, which is not supported");

  // torch.export.load makes up zeros for this.
  LC_ASSIGN_OR_RETURN(const std::uint64_t bytes, ByteSize(record.dtype, tensor.shape));
  if (bytes > 0 && storage.bytes == 0)
    return unsupported("meta", "this was exported as a fake or meta tensor, and so has no values");

  record.shape = tensor.shape;
  LC_ASSIGN_OR_RETURN(record.view, ViewWithin(record, tensor.start, tensor.strides));
  return record;
}

}  // namespace loadcombine
