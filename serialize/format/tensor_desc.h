// Paddle's TensorDesc message, which both records and programs carry.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

#include "loadcombine/core/limits.h"
#include "loadcombine/core/shape.h"

namespace loadcombine {

struct TensorDesc {
  DataType dtype = DataType::kFloat32;
  Shape shape;  // Not checked, except for its rank.
};

absl::StatusOr<TensorDesc> ParseTensorDesc(std::string_view message, const Limits& limits);

// The same bytes as Paddle writes.
std::string EncodeTensorDesc(DataType dtype, const Shape& shape);

}  // namespace loadcombine
