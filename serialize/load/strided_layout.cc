#include "serialize/load/strided_layout.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "core/status.h"

namespace loadcombine {

absl::StatusOr<StridedLayout> StridedLayout::Of(const TargetTensor& target) {
  StridedLayout layout;
  layout.item_size_ = static_cast<std::int64_t>(SizeOf(target.dtype));
  LC_ASSIGN_OR_RETURN(layout.element_bytes_, ByteSize(target.dtype, target.shape));
  if (!target.strides.empty() && target.strides.size() != target.shape.size())
    return InvalidArgument("the strides do not have the rank of the shape");
  if (layout.element_bytes_ == 0) return layout;
  if (target.data == nullptr) return InvalidArgument("it has no memory");
  if (target.strides.empty()) {
    layout.end_ = static_cast<std::int64_t>(layout.element_bytes_);
    return layout;
  }

  constexpr std::int64_t kMaxAxisBytes = std::int64_t{1} << 56;  // The sum cannot overflow.
  layout.end_ = layout.item_size_;
  for (std::size_t i = 0; i < target.shape.size(); ++i) {
    const std::int64_t size = target.shape[i];
    if (size == 1) continue;
    const std::int64_t max_stride = kMaxAxisBytes / size / layout.item_size_;
    if (target.strides[i] > max_stride || target.strides[i] < -max_stride)
      return InvalidArgument("the strides ", ToString(target.strides), " are too large");

    const std::int64_t stride = target.strides[i] * layout.item_size_;
    (stride < 0 ? layout.begin_ : layout.end_) += stride * (size - 1);
    if (!layout.axes_.empty() && layout.axes_.back().stride == stride * size) {
      layout.axes_.back() = {layout.axes_.back().size * size, stride};
    } else {
      layout.axes_.push_back({size, stride});
    }
  }

  // Each axis must step over all that the finer ones cover.
  auto axes = layout.axes_;
  std::ranges::sort(axes, {}, [](const Axis& axis) { return std::abs(axis.stride); });
  std::int64_t covered = layout.item_size_;
  for (const Axis& axis : axes) {
    if (std::abs(axis.stride) < covered) {
      return InvalidArgument("with the strides ", ToString(target.strides),
                             ", its elements may share memory");
    }
    covered += std::abs(axis.stride) * (axis.size - 1);
  }
  return layout;
}

std::int64_t StridedLayout::OffsetOf(std::int64_t element) const {
  std::int64_t offset = 0;
  for (auto axis = axes_.rbegin(); axis != axes_.rend(); element /= axis->size, ++axis)
    offset += element % axis->size * axis->stride;
  return offset;
}

// Whole rows go in tiles, column by column, so that a transposed tensor gets whole cache lines.
template <std::size_t kItemSize>
void StridedLayout::ScatterItems(const std::byte* from, std::int64_t element, std::int64_t end,
                                 std::byte* data) const {
  constexpr std::int64_t kTileRows = 32;
  const Axis inner = axes_.back();
  const Axis outer = axes_.size() > 1 ? axes_[axes_.size() - 2] : Axis{1, 0};

  while (element < end) {
    std::byte* const to = data + OffsetOf(element);
    const std::int64_t columns = std::min(end - element, inner.size - element % inner.size);
    std::int64_t rows = 1;
    if (inner.stride == item_size_) {
      std::memcpy(to, from, columns * kItemSize);
    } else {
      if (columns == inner.size) {
        const std::int64_t rows_left = outer.size - element / inner.size % outer.size;
        rows = std::min({kTileRows, rows_left, (end - element) / columns});
      }
      for (std::int64_t column = 0; column < columns; ++column) {
        for (std::int64_t row = 0; row < rows; ++row) {
          std::memcpy(to + (row * outer.stride + column * inner.stride),
                      from + (row * columns + column) * kItemSize, kItemSize);
        }
      }
    }
    element += rows * columns;
    from += rows * columns * kItemSize;
  }
}

void StridedLayout::Scatter(std::span<const std::byte> elements, std::uint64_t offset,
                            std::byte* data) const {
  const std::int64_t first = static_cast<std::int64_t>(offset) / item_size_;
  const std::int64_t end = first + std::ssize(elements) / item_size_;
  switch (item_size_) {
    case 1:
      return ScatterItems<1>(elements.data(), first, end, data);
    case 2:
      return ScatterItems<2>(elements.data(), first, end, data);
    case 4:
      return ScatterItems<4>(elements.data(), first, end, data);
    case 8:
      return ScatterItems<8>(elements.data(), first, end, data);
    default:
      return ScatterItems<16>(elements.data(), first, end, data);
  }
}

}  // namespace loadcombine
