// Copies a strided block of a payload into row-major order.
#pragma once

#include "loadcombine/serialize/record.h"

namespace loadcombine {

// Strides are in bytes, and may be 0 in the payload.
struct Axis {
  std::uint64_t size;
  std::uint64_t from_stride;
  std::uint64_t to_stride;
};

// A block of elements that is not empty.
struct Box {
  std::uint64_t from;  // The offset of its first element in the payload.
  std::byte* to;
  absl::InlinedVector<Axis, 4> axes;
};

// Reads little but the box's own elements, in few calls, and checks a sealed record's sums.
absl::Status ReadBox(const Record& record, const Box& box);

}  // namespace loadcombine
