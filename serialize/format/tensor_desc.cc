#include "serialize/format/tensor_desc.h"

#include <algorithm>
#include <optional>
#include <protozero/pbf_writer.hpp>

#include "core/status.h"
#include "serialize/format/protobuf.h"

namespace loadcombine {
namespace {

constexpr std::uint32_t kDataTypeField = 1;
constexpr std::uint32_t kDimsField = 2;

// Paddle's enum of dtypes also names kinds of variable.
bool IsVariableKind(std::int64_t code) {
  return (code >= 7 && code <= 19 && code != 16) || (code >= 25 && code <= 31);
}

// protozero drops the excess bits of a tag or a length, where Paddle's protobuf refuses them.
void RequireNarrowVarint(const protozero::pbf_reader& reader) {
  const protozero::data_view rest = reader.data();
  const auto is_continued = [](char byte) { return (byte & 0x80) != 0; };
  if (rest.size() >= 5 && std::all_of(rest.data(), rest.data() + 4, is_continued) &&
      (rest.data()[4] & 0xf0) != 0) {
    throw protozero::varint_too_long_exception();
  }
}

bool NextField(protozero::pbf_reader& reader) {
  RequireNarrowVarint(reader);
  if (!reader.next()) return false;
  if (reader.wire_type() == protozero::pbf_wire_type::length_delimited) RequireNarrowVarint(reader);
  return true;
}

}  // namespace

absl::StatusOr<TensorDesc> ParseTensorDesc(std::string_view message, const Limits& limits) {
  TensorDesc desc;
  std::optional<std::int64_t> code;
  std::size_t rank = 0;
  const auto add_dim = [&](std::int64_t dim) {
    if (++rank <= kMaxRank) desc.shape.push_back(dim);
  };
  try {
    for (protozero::pbf_reader reader = ReaderOf(message); NextField(reader);) {
      switch (reader.tag_and_type()) {
        case VarintField(kDataTypeField):
          code = reader.get_int64();
          break;
        case VarintField(kDimsField):
          add_dim(reader.get_int64());
          break;
        case BytesField(kDimsField):
          for (const std::int64_t dim : reader.get_packed_int64()) add_dim(dim);
          break;
        default:
          reader.skip();
      }
    }
  } catch (const protozero::exception&) {
    return InvalidArgument("the tensor descriptor is not a valid protobuf message");
  }
  if (!code) return InvalidArgument("the tensor descriptor has no dtype");
  const std::optional<DataType> dtype = DataTypeFromCode(*code);
  if (!dtype) {
    return absl::Status(IsVariableKind(*code) ? absl::StatusCode::kUnimplemented
                                              : absl::StatusCode::kInvalidArgument,
                        Cat("code ", *code, " in the tensor descriptor is not a dtype"));
  }
  LC_RETURN_IF_ERROR(limits.Check(Limit::kRank, rank));
  desc.dtype = *dtype;
  return desc;
}

std::string EncodeTensorDesc(DataType dtype, const Shape& shape) {
  std::string message;
  protozero::pbf_writer writer(message);
  writer.add_enum(kDataTypeField, static_cast<std::int32_t>(dtype));
  for (const std::int64_t dim : shape) writer.add_int64(kDimsField, dim);
  return message;
}

}  // namespace loadcombine
