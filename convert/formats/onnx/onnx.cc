// Chooses among the tensors that model_proto.h has found, and makes their records.
#include "convert/formats/onnx/onnx.h"

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <variant>

#include "convert/formats/onnx/external_data.h"
#include "convert/formats/onnx/model_proto.h"
#include "convert/views/payloads.h"
#include "core/interruption.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/format/raw_types.h"

namespace loadcombine {
namespace {

struct OnnxType {
  std::uint64_t code;
  std::variant<DataType, RawType> type;
  OnnxValueField field;  // Holds its values where raw_data does not.
  int bits;              // Of the payload, for each number in that field.
};

constexpr auto kOnnxTypes = std::to_array<OnnxType>({
    {1, DataType::kFloat32, kOnnxFloatData, 32},
    {2, DataType::kUInt8, kOnnxInt32Data, 8},
    {3, DataType::kInt8, kOnnxInt32Data, 8},
    {4, DataType::kUInt16, kOnnxInt32Data, 16},
    {5, DataType::kInt16, kOnnxInt32Data, 16},
    {6, DataType::kInt32, kOnnxInt32Data, 32},
    {7, DataType::kInt64, kOnnxInt64Data, 64},
    {9, DataType::kBool, kOnnxInt32Data, 8},
    {10, DataType::kFloat16, kOnnxInt32Data, 16},
    {11, DataType::kFloat64, kOnnxDoubleData, 64},
    {12, DataType::kUInt32, kOnnxUInt64Data, 32},
    {13, DataType::kUInt64, kOnnxUInt64Data, 64},
    {14, DataType::kComplex64, kOnnxFloatData, 32},
    {15, DataType::kComplex128, kOnnxDoubleData, 64},
    {16, DataType::kBFloat16, kOnnxInt32Data, 16},
    {17, DataType::kFloat8E4M3FN, kOnnxInt32Data, 8},
    {18, kFloat8E4M3FNUZ, kOnnxInt32Data, 8},
    {19, DataType::kFloat8E5M2, kOnnxInt32Data, 8},
    {20, kFloat8E5M2FNUZ, kOnnxInt32Data, 8},
    {21, kUInt4, kOnnxInt32Data, 8},
    {22, kInt4, kOnnxInt32Data, 8},
    {23, kFloat4E2M1, kOnnxInt32Data, 8},
    {24, kFloat8E8M0, kOnnxInt32Data, 8},
    {25, kUInt2, kOnnxInt32Data, 8},
    {26, kInt2, kOnnxInt32Data, 8},
    {27, kFloat6E2M3, kOnnxInt32Data, 6},
    {28, kFloat6E3M2, kOnnxInt32Data, 6},
});

std::set<std::string> ExternalLocationsOf(const std::vector<OnnxTensor>& tensors) {
  std::set<std::string> locations;
  for (const OnnxTensor& tensor : tensors) {
    if (!tensor.external) continue;
    locations.insert(
        WithContext(Printable(tensor.name), [&] { return ExternalLocationOf(*tensor.external); }));
  }
  return locations;
}

Record WithInlineValues(const OnnxTensor& tensor, const OnnxType& type, Record record) {
  const RepeatedField& values = tensor.values;
  if (tensor.field.value_or(kOnnxRawData) == kOnnxRawData) {
    if (values.bytes != record.bytes) {
      ThrowInvalid(TypeNameOf(record), " ", ToString(tensor.shape), " needs ",
                   Counted(record.bytes, "byte"), ", but it has ", values.bytes,
                   "; the file is damaged");
    }
    record.offset = tensor.field ? values.end - values.bytes : tensor.offset;
    return record;
  }
  if (tensor.field != type.field)
    ThrowInvalid("its values are in a field that is not for ", TypeNameOf(record));
  const std::uint64_t count = type.bits < 8 ? OrThrow(ByteSize(DataType::kUInt8, tensor.shape))
                                            : record.bytes / (type.bits / 8);
  return WithNumbersOf(values, count, type.bits, std::move(record));
}

// `external` is null if the model has no folder.
Record RecordOfOnnxTensor(const OnnxTensor& tensor, const std::shared_ptr<ByteSource>& file,
                          ExternalData* external) {
  const auto unsupported = [&](std::string type, std::string reason) {
    Record record = UnsupportedRecord(file, std::move(type), std::move(reason), tensor.shape);
    record.header_offset = tensor.offset;
    return record;
  };
  OrThrow(ByteSize(DataType::kUInt8, tensor.shape));
  if (tensor.type == 0) ThrowInvalid("it has no type; the file is damaged");
  const auto* type = std::find_if(kOnnxTypes.begin(), kOnnxTypes.end(),
                                  [&](const OnnxType& each) { return each.code == tensor.type; });
  if (type == kOnnxTypes.end())
    return unsupported(Cat("type ", tensor.type),
                       Cat("ONNX's type ", tensor.type, " is not supported"));

  Record record{.source = file, .header_offset = tensor.offset, .shape = tensor.shape};
  if (const auto* raw = std::get_if<RawType>(&type->type)) {
    OrThrow(SetRawType(record, *raw, tensor.shape));
  } else {
    record.dtype = std::get<DataType>(type->type);
    record.bytes = OrThrow(ByteSize(record.dtype, record.shape));
  }

  if (tensor.is_segment)
    return unsupported(Cat(TypeNameOf(record)),
                       "this is a segment of a tensor, which is not supported");
  if (!tensor.external) return WithInlineValues(tensor, *type, std::move(record));
  if (external == nullptr) {
    return unsupported(Cat(TypeNameOf(record)),
                       "its values are in a file beside the model; name the model by its path");
  }
  external->Place(*tensor.external, record);
  return record;
}

// Takes out the tensors that get no record, and says why.
void OmitOnnxTensors(OnnxModel& model, bool reads_operands) {
  std::vector<OnnxTensor>& tensors = model.tensors;
  // An exporter that has initializers keeps the weights there. Any other may have scalar weights.
  if (model.has_initializers && !reads_operands) {
    const std::size_t count =
        std::erase_if(tensors, [](const OnnxTensor& tensor) { return tensor.is_operand; });
    if (count > 0) {
      model.omitted.push_back({Counted(count, "small constant"),
                               "scalars and shapes count as the graph; the entry \".\" reads them",
                               /*is_harmless=*/true});
    }
  }

  // ONNX Runtime takes the last of two initializers with one name.
  std::unordered_map<std::string, std::uint64_t> last;
  for (const OnnxTensor& tensor : tensors) {
    OrThrow(CheckInterruptionAt(&tensor - tensors.data()));
    last[tensor.name] = tensor.offset;
  }
  std::erase_if(tensors, [&](const OnnxTensor& tensor) {
    const bool is_string = tensor.type == kOnnxString;
    if (!is_string && last.at(tensor.name) == tensor.offset) return false;
    model.omitted.push_back(
        {tensor.name, is_string ? "a tensor of strings" : "a later tensor has the same name"});
    return true;
  });
}

Checkpoint CheckpointOfOnnx(const InputFile& input, const OpenOptions& options) {
  if (options.entry.value_or(".") != ".")
    Throw(Mismatched("an ONNX model's only entry is \".\", which reads its small constants too"));
  OnnxModel model = ParseOnnxModel(*input.source, options.limits);
  OmitOnnxTensors(model, options.entry.has_value());

  Checkpoint checkpoint;
  checkpoint.metadata = std::move(model.metadata);
  checkpoint.omitted = std::move(model.omitted);
  checkpoint.omitted.push_back({"the graph", "only its tensors are read", /*is_harmless=*/true});
  if (model.lacks_opsets) {
    constexpr std::string_view kNoOpsets =
        "the model imports no operator set, so the file may be cut short after its graph";
    checkpoint.warnings.emplace_back(kNoOpsets);
    checkpoint.defect = Truncated(input.source->name(), ": ", kNoOpsets);
  }

  std::optional<ExternalData> external;
  if (const auto files = ExternalLocationsOf(model.tensors); !files.empty() && input.directory)
    external.emplace(*input.source, *input.directory, files, options.limits);
  for (const OnnxTensor& tensor : model.tensors) {
    OrThrow(CheckInterruptionAt(checkpoint.records.size()));
    checkpoint.records.push_back(WithContext(Printable(tensor.name), [&] {
      return RecordOfOnnxTensor(tensor, input.source, external ? &*external : nullptr);
    }));
    checkpoint.records.back().name = tensor.name;
    if (tensor.external && tensor.field)
      checkpoint.omitted.push_back({Cat("the copy of ", tensor.name), "its external data is read"});
  }
  if (external) external->AddTo(checkpoint);
  return checkpoint;
}

}  // namespace

absl::StatusOr<Checkpoint> ReadOnnx(const InputFile& input, const OpenOptions& options) {
  return WithoutExceptions([&] { return CheckpointOfOnnx(input, options); });
}

absl::StatusOr<std::vector<std::string>> ListOnnxSideFiles(const InputFile& input,
                                                           const Limits& limits) {
  return WithoutExceptions([&] {
    const auto locations = ExternalLocationsOf(ParseOnnxModel(*input.source, limits).tensors);
    return std::vector(locations.begin(), locations.end());
  });
}

}  // namespace loadcombine
