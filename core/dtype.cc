#include "loadcombine/core/dtype.h"

#include <array>

namespace loadcombine {
namespace {

struct Traits {
  DataType dtype;
  std::string_view name;
  std::size_t size;
  bool floating;
};

constexpr auto kTraits = std::to_array<Traits>({
    {DataType::kFloat32, "float32", 4, true},
    {DataType::kFloat16, "float16", 2, true},
    {DataType::kBFloat16, "bfloat16", 2, true},
    {DataType::kFloat64, "float64", 8, true},
    {DataType::kFloat8E4M3FN, "float8_e4m3fn", 1, true},
    {DataType::kFloat8E5M2, "float8_e5m2", 1, true},
    {DataType::kBool, "bool", 1, false},
    {DataType::kInt8, "int8", 1, false},
    {DataType::kInt16, "int16", 2, false},
    {DataType::kInt32, "int32", 4, false},
    {DataType::kInt64, "int64", 8, false},
    {DataType::kUInt8, "uint8", 1, false},
    {DataType::kUInt16, "uint16", 2, false},
    {DataType::kUInt32, "uint32", 4, false},
    {DataType::kUInt64, "uint64", 8, false},
    {DataType::kComplex64, "complex64", 8, false},
    {DataType::kComplex128, "complex128", 16, false},
});

constexpr auto kAll = [] {
  std::array<DataType, kTraits.size()> all{};
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = kTraits[i].dtype;
  return all;
}();

const Traits& TraitsOf(DataType dtype) {
  static constexpr Traits kInvalid{DataType::kBool, "invalid", 1, false};
  for (const Traits& traits : kTraits) {
    if (traits.dtype == dtype) return traits;
  }
  return kInvalid;
}

}  // namespace

std::span<const DataType> AllDataTypes() { return kAll; }
std::size_t SizeOf(DataType dtype) { return TraitsOf(dtype).size; }
std::string_view NameOf(DataType dtype) { return TraitsOf(dtype).name; }
bool IsFloating(DataType dtype) { return TraitsOf(dtype).floating; }

std::optional<DataType> DataTypeFromCode(std::int64_t code) {
  for (const DataType dtype : kAll) {
    if (static_cast<std::int64_t>(dtype) == code) return dtype;
  }
  return std::nullopt;
}

std::optional<DataType> DataTypeFromName(std::string_view name) {
  for (const Traits& traits : kTraits) {
    if (traits.name == name) return traits.dtype;
  }
  return std::nullopt;
}

}  // namespace loadcombine
