// A kernel's inputs and outputs, whatever their kind. Both are borrowed for the length of a call.
#pragma once

#include <variant>

#include "loadcombine/core/dense_tensor.h"
#include "loadcombine/core/extended_tensor.h"

namespace loadcombine {

using Input = std::variant<const DenseTensor*, const ExtendedTensor*>;
using Output = std::variant<DenseTensor*, ExtendedTensor*>;

}  // namespace loadcombine
