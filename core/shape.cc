#include "loadcombine/core/shape.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "core/status.h"

namespace loadcombine {

absl::StatusOr<std::uint64_t> ByteSize(DataType dtype, const Shape& shape) {
  if (shape.size() > kMaxRank) {
    return Unsupported("rank ", shape.size(), " is too high: the limit is ", kMaxRank);
  }

  // The other dimensions of an empty tensor must fit too, or its strides would overflow.
  auto bytes = static_cast<std::int64_t>(SizeOf(dtype));
  bool empty = false;
  for (const std::int64_t dim : shape) {
    if (dim < 0) {
      return absl::FailedPreconditionError(
          Cat("shape ", ToString(shape), " has a negative dimension"));
    }
    if (dim == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(bytes, dim, &bytes)) {
      return InvalidArgument("the size of shape ", ToString(shape), " overflows 63 bits");
    }
  }
  return empty ? 0 : static_cast<std::uint64_t>(bytes);
}

absl::Status CheckLoD(const LoD& lod, const Shape& shape) {
  std::uint64_t items_below = shape.empty() ? 1 : static_cast<std::uint64_t>(shape[0]);
  for (std::size_t level = lod.size(); level-- > 0;) {
    const std::vector<std::uint64_t>& offsets = lod[level];
    if (offsets.empty()) continue;
    if (offsets.front() != 0 || !std::is_sorted(offsets.begin(), offsets.end())) {
      return InvalidArgument("the offsets of LoD level ", level, " do not rise from 0");
    }
    if (offsets.back() != items_below) {
      return InvalidArgument("LoD level ", level, " ends at ", offsets.back(), " but divides ",
                             Counted(items_below, "item"));
    }
    items_below = offsets.size() - 1;
  }
  return absl::OkStatus();
}

std::string ToString(const Shape& shape) { return Cat("[", absl::StrJoin(shape, ", "), "]"); }

}  // namespace loadcombine
