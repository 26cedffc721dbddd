// The element types that a combined file can hold.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "loadcombine/core/cxx20.h"

namespace loadcombine {

// Each value is the code that Paddle stores in a record's descriptor.
enum class DataType : std::uint8_t {
  kBool = 0,
  kInt16 = 1,
  kInt32 = 2,
  kInt64 = 3,
  kFloat16 = 4,
  kFloat32 = 5,
  kFloat64 = 6,
  kUInt8 = 20,
  kInt8 = 21,
  kBFloat16 = 22,
  kComplex64 = 23,
  kComplex128 = 24,
  kFloat8E4M3FN = 32,
  kFloat8E5M2 = 33,
  kUInt16 = 36,
  kUInt32 = 37,
  kUInt64 = 38,
};

std::span<const DataType> AllDataTypes();

// Bytes in one element.
std::size_t SizeOf(DataType dtype);

// NumPy's spelling, and ml_dtypes' for the types that NumPy lacks: "float32", "float8_e5m2".
std::string_view NameOf(DataType dtype);

// True for the real floating types, from float8 to float64. Complex types are not among them.
bool IsFloating(DataType dtype);

std::optional<DataType> DataTypeFromCode(std::int64_t code);
std::optional<DataType> DataTypeFromName(std::string_view name);

// Storage for the two 8-bit floats, which have no arithmetic here.
struct Float8E4M3FN {
  std::uint8_t bits;
};
struct Float8E5M2 {
  std::uint8_t bits;
};

// The dtype of a C++ element type. eigen_views.h adds Eigen::half and Eigen::bfloat16.
template <typename T>
inline constexpr std::optional<DataType> kDataTypeOf = std::nullopt;

// clang-format off
template <> inline constexpr std::optional kDataTypeOf<bool> = DataType::kBool;
template <> inline constexpr std::optional kDataTypeOf<std::int8_t> = DataType::kInt8;
template <> inline constexpr std::optional kDataTypeOf<std::int16_t> = DataType::kInt16;
template <> inline constexpr std::optional kDataTypeOf<std::int32_t> = DataType::kInt32;
template <> inline constexpr std::optional kDataTypeOf<std::int64_t> = DataType::kInt64;
template <> inline constexpr std::optional kDataTypeOf<std::uint8_t> = DataType::kUInt8;
template <> inline constexpr std::optional kDataTypeOf<std::uint16_t> = DataType::kUInt16;
template <> inline constexpr std::optional kDataTypeOf<std::uint32_t> = DataType::kUInt32;
template <> inline constexpr std::optional kDataTypeOf<std::uint64_t> = DataType::kUInt64;
template <> inline constexpr std::optional kDataTypeOf<float> = DataType::kFloat32;
template <> inline constexpr std::optional kDataTypeOf<double> = DataType::kFloat64;
template <> inline constexpr std::optional kDataTypeOf<std::complex<float>> = DataType::kComplex64;
template <> inline constexpr std::optional kDataTypeOf<std::complex<double>> = DataType::kComplex128;
template <> inline constexpr std::optional kDataTypeOf<Float8E4M3FN> = DataType::kFloat8E4M3FN;
template <> inline constexpr std::optional kDataTypeOf<Float8E5M2> = DataType::kFloat8E5M2;
// clang-format on

template <typename T>
concept Element = kDataTypeOf<std::remove_const_t<T>>
.has_value();

}  // namespace loadcombine
