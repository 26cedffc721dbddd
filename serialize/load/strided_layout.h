// Where the elements of a caller's tensor lie in memory.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "loadcombine/serialize/load_into.h"

namespace loadcombine {

class StridedLayout {
 public:
  // InvalidArgument for a bad shape, or for strides with which elements could share an address.
  static absl::StatusOr<StridedLayout> Of(const TargetTensor& target);

  std::uint64_t element_bytes() const { return element_bytes_; }  // Of all the elements.

  // The range that holds all the elements, in bytes from the first element.
  std::int64_t begin() const { return begin_; }
  std::int64_t end() const { return end_; }

  bool operator==(const StridedLayout&) const = default;
  bool has_gaps() const { return static_cast<std::uint64_t>(end_ - begin_) != element_bytes_; }
  bool is_row_major() const {
    return axes_.empty() || (axes_.size() == 1 && axes_[0].stride == item_size_);
  }

  // Writes `elements`, which are at `offset` in row-major order, into a tensor that is not.
  void Scatter(std::span<const std::byte> elements, std::uint64_t offset, std::byte* data) const;

 private:
  struct Axis {
    std::int64_t size;
    std::int64_t stride;  // In bytes.

    bool operator==(const Axis&) const = default;
  };

  std::int64_t OffsetOf(std::int64_t element) const;

  template <std::size_t kItemSize>
  void ScatterItems(const std::byte* from, std::int64_t element, std::int64_t end,
                    std::byte* data) const;

  // Axes of size 1 are left out, and neighbours that step as one are merged.
  absl::InlinedVector<Axis, 2> axes_;
  std::int64_t item_size_ = 0;
  std::uint64_t element_bytes_ = 0;
  std::int64_t begin_ = 0;
  std::int64_t end_ = 0;
};

}  // namespace loadcombine
