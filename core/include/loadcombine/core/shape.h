// Tensor shapes and sequence offsets (LoD), with the checks that make them safe to use.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <vector>

#include "loadcombine/core/dtype.h"

namespace loadcombine {

// Row-major dimensions. An empty shape is a scalar, which has one element.
using Shape = absl::InlinedVector<std::int64_t, 4>;

// Paddle's "level of detail": for each level, the cumulative offsets of its sequences.
using LoD = std::vector<std::vector<std::uint64_t>>;

// The highest rank of a tensor in memory, as in NumPy. Loads and saves apply Limit::kRank too.
inline constexpr std::size_t kMaxRank = 64;

// The size of a tensor's payload. Fails if the rank is too high (Unimplemented), a dimension is
// negative (FailedPrecondition, as in Paddle) or the size overflows (InvalidArgument).
absl::StatusOr<std::uint64_t> ByteSize(DataType dtype, const Shape& shape);

// Each level must start at 0, never decrease, and end at the number of sequences in the next
// level or, for the last, at shape[0]. An empty level is ignored.
absl::Status CheckLoD(const LoD& lod, const Shape& shape);

// "[64, 3, 7, 7]".
std::string ToString(const Shape& shape);

}  // namespace loadcombine
