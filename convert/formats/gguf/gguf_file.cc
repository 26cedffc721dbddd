#include "convert/formats/gguf/gguf_file.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>
#include <variant>

#include "convert/formats/gguf/gguf_metadata.h"
#include "convert/formats/omissions.h"
#include "convert/views/payloads.h"
#include "core/interruption.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/cursor.h"

namespace loadcombine {
namespace {

using GgmlType = std::variant<DataType, RawType>;

// By their codes. Those that are missing were withdrawn.
constexpr auto kGgmlTypes = std::to_array<std::pair<std::uint32_t, GgmlType>>({
    {0, DataType::kFloat32},
    {1, DataType::kFloat16},
    {2, RawType{"Q4_0", 32, 18}},
    {3, RawType{"Q4_1", 32, 20}},
    {6, RawType{"Q5_0", 32, 22}},
    {7, RawType{"Q5_1", 32, 24}},
    {8, RawType{"Q8_0", 32, 34}},
    {9, RawType{"Q8_1", 32, 40}},
    {10, RawType{"Q2_K", 256, 84}},
    {11, RawType{"Q3_K", 256, 110}},
    {12, RawType{"Q4_K", 256, 144}},
    {13, RawType{"Q5_K", 256, 176}},
    {14, RawType{"Q6_K", 256, 210}},
    {15, RawType{"Q8_K", 256, 292}},
    {16, RawType{"IQ2_XXS", 256, 66}},
    {17, RawType{"IQ2_XS", 256, 74}},
    {18, RawType{"IQ3_XXS", 256, 98}},
    {19, RawType{"IQ1_S", 256, 50}},
    {20, RawType{"IQ4_NL", 32, 18}},
    {21, RawType{"IQ3_S", 256, 110}},
    {22, RawType{"IQ2_S", 256, 82}},
    {23, RawType{"IQ4_XS", 256, 136}},
    {24, DataType::kInt8},
    {25, DataType::kInt16},
    {26, DataType::kInt32},
    {27, DataType::kInt64},
    {28, DataType::kFloat64},
    {29, RawType{"IQ1_M", 256, 56}},
    {30, DataType::kBFloat16},
    {34, RawType{"TQ1_0", 256, 54}},
    {35, RawType{"TQ2_0", 256, 66}},
    {39, RawType{"MXFP4", 32, 17}},
    {40, RawType{"NVFP4", 64, 36}},
    {41, RawType{"Q1_0", 128, 18}},
});

struct GgufTensor {
  Record record;
  std::uint64_t offset;  // From the start of the data.
};

void CheckGgufVersion(std::uint32_t version) {
  if (version == 2 || version == 3) return;
  if (version != 0 && version % (1 << 24) == 0) {
    Throw(Unsupported("this GGUF file is big-endian, which is not supported"));
  }
  Throw(Unsupported("version ", version, " of GGUF is not supported; versions 2 and 3 are"));
}

// GGML lists the dimensions from the innermost on.
Shape ReadGgufShape(Cursor& cursor, const Limits& limits) {
  const auto rank = OrThrow(cursor.Read<std::uint32_t>("its rank"));
  OrThrow(limits.Check(Limit::kRank, rank));
  Shape shape(rank);
  for (std::size_t axis = rank; axis-- > 0;)
    shape[axis] = OrThrow(cursor.Read<std::int64_t>("a dimension"));
  OrThrow(ByteSize(DataType::kUInt8, shape));
  return shape;
}

Record RecordOfGgmlType(std::uint32_t code, const Shape& shape,
                        const std::shared_ptr<ByteSource>& file) {
  const auto* type = std::find_if(kGgmlTypes.begin(), kGgmlTypes.end(),
                                  [&](const auto& each) { return each.first == code; });
  if (type == kGgmlTypes.end()) {
    return UnsupportedRecord(file, Cat("type ", code),
                             Cat("GGML's type ", code, " is not supported"), shape);
  }

  Record record{.source = file, .shape = shape};
  if (const auto* raw = std::get_if<RawType>(&type->second)) {
    if (shape.empty() || shape.back() % raw->block_elements != 0) {
      ThrowInvalid("the rows of ", ToString(shape), " are not whole blocks of ", raw->name,
                   ", which have ", raw->block_elements, " elements; the header is damaged");
    }
    OrThrow(SetRawType(record, *raw, shape));
  } else {
    record.dtype = std::get<DataType>(type->second);
    record.bytes = OrThrow(ByteSize(record.dtype, shape));
  }
  return record;
}

GgufTensor ReadGgufTensor(Cursor& cursor, const std::shared_ptr<ByteSource>& file,
                          const Limits& limits) {
  const std::string name(ReadGgufString(cursor, limits, "a tensor's name"));
  return WithContext(Printable(name), [&] {
    const Shape shape = ReadGgufShape(cursor, limits);
    Record record = RecordOfGgmlType(OrThrow(cursor.Read<std::uint32_t>("its type")), shape, file);
    record.name = name;
    return GgufTensor{std::move(record), OrThrow(cursor.Read<std::uint64_t>("its offset"))};
  });
}

// Puts the tensors in file order, and accounts for the bytes from `end_of_header` on. The size of
// an unknown type is not known, so such a tensor takes all up to the next.
void PlaceGgufTensors(std::vector<GgufTensor> tensors, ByteSource& file,
                      std::uint64_t end_of_header, std::uint64_t alignment,
                      Checkpoint& checkpoint) {
  std::vector<GgufTensor*> sorted;
  sorted.reserve(tensors.size());
  for (GgufTensor& tensor : tensors) sorted.push_back(&tensor);
  std::ranges::sort(sorted, {}, [](const GgufTensor* each) {
    return std::tuple(each->offset, each->record.bytes > 0, each);
  });

  const auto aligned = [&](std::uint64_t offset) { return offset + -offset % alignment; };
  const std::uint64_t size = file.size().value_or(0);
  const std::uint64_t data_start = aligned(end_of_header);
  std::uint64_t end = end_of_header;
  bool is_end_known = true;
  for (GgufTensor* tensor : sorted) {
    OrThrow(CheckInterruptionAt(checkpoint.records.size()));
    Record& record = tensor->record;
    const std::string name = Printable(KeyOf(record));
    const std::uint64_t offset = data_start + std::min<std::uint64_t>(tensor->offset, INT64_MAX);
    const std::uint64_t bytes = record.unsupported ? 0 : record.bytes;
    if (offset % alignment != 0 || offset < end) {
      ThrowInvalid(name, " starts at offset ", offset, ", which ",
                   offset < end ? Cat("is within what is before it, up to ", end)
                                : Cat("is not a multiple of the alignment, ", alignment),
                   "; the header is damaged");
    }
    if (offset > size || bytes > size - offset)
      Throw(CutShort(name, offset, bytes, size - std::min(offset, size)));
    if (is_end_known && offset > aligned(end)) {
      checkpoint.omitted.push_back(
          OmittedBytes({aligned(end), offset - aligned(end)}, "no tensor is stored there"));
    }

    end = offset + bytes;
    is_end_known = !record.unsupported;
    record.header_offset = offset;
    if (!record.unsupported) record.offset = offset;
    checkpoint.records.push_back(std::move(record));
  }
  // Writers differ in whether they pad the end.
  if (is_end_known && size > aligned(end)) OrThrow(CheckEndsAt(file, aligned(end)));
}

Checkpoint ParseGgufFile(const std::shared_ptr<ByteSource>& file, const Limits& limits) {
  Cursor cursor(*file);
  OrThrow(cursor.Skip(4, "the magic number"));
  CheckGgufVersion(OrThrow(cursor.Read<std::uint32_t>("the version")));
  const auto tensor_count = OrThrow(cursor.Read<std::uint64_t>("the number of tensors"));
  const auto key_count = OrThrow(cursor.Read<std::uint64_t>("the number of keys"));
  OrThrow(limits.Check(Limit::kRecords, tensor_count));

  GgufMetadata metadata = ReadGgufMetadata(cursor, key_count, limits);
  Checkpoint checkpoint;
  checkpoint.metadata = std::move(metadata.strings);
  if (!metadata.inexact.empty()) {
    checkpoint.warnings.push_back(
        Cat("JSON has no NaN, infinity or invalid UTF-8, so those became null or U+FFFD in ",
            ListOfNames(metadata.inexact)));
  }

  std::vector<GgufTensor> tensors;
  while (tensors.size() < tensor_count) {
    OrThrow(CheckInterruptionAt(tensors.size()));
    tensors.push_back(ReadGgufTensor(cursor, file, limits));
  }
  PlaceGgufTensors(std::move(tensors), *file, cursor.offset(), metadata.alignment, checkpoint);
  return checkpoint;
}

}  // namespace

absl::StatusOr<Checkpoint> ReadGgufFile(const std::shared_ptr<ByteSource>& file,
                                        const Limits& limits) {
  return WithoutExceptions([&] { return ParseGgufFile(file, limits); });
}

}  // namespace loadcombine
