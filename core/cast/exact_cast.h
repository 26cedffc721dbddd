// Lossless casts between any two real dtypes, as for a mask that is stored as uint8.
#pragma once

#include <absl/status/status.h>

#include <cstddef>

#include "loadcombine/core/dtype.h"

namespace loadcombine {

// Scalar code, for the few and small tensors that need it. Fails at the first element that
// `to_type` cannot hold, and for complex types, with ErrorKind::kMismatched.
absl::Status CastExactly(DataType from_type, const std::byte* from, DataType to_type, std::byte* to,
                         std::size_t count);

}  // namespace loadcombine
