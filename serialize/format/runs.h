// The contiguous stretches of a payload that a slice is made of.
#pragma once

#include "loadcombine/serialize/record.h"

namespace loadcombine {

class Runs {
 public:
  // Borrows `record`.
  explicit Runs(const Record& record) : record_(record), run_bytes_(record.bytes) {
    if (!record.view) return;
    run_bytes_ = SizeOf(record.dtype);
    for (axes_ = record.shape.size(); axes_ > 0; --axes_) {
      const std::int64_t size = record.shape[axes_ - 1];
      if (size != 1 && record.view->strides[axes_ - 1] != static_cast<std::int64_t>(run_bytes_))
        break;
      run_bytes_ *= size;
    }
  }

  bool is_contiguous() const { return axes_ == 0; }

  // Where in the payload the byte lies that is at `position` once the slice is loaded.
  std::uint64_t OffsetOf(std::uint64_t position) const {
    if (!record_.view) return position;
    std::uint64_t offset = record_.view->start + position % run_bytes_;
    std::uint64_t run = position / run_bytes_;
    for (std::size_t axis = axes_; axis-- > 0; run /= record_.shape[axis]) {
      offset += run % record_.shape[axis] * record_.view->strides[axis];
    }
    return offset;
  }

  // How many bytes from `position` on are contiguous in the payload.
  std::uint64_t LengthAt(std::uint64_t position) const {
    return run_bytes_ - position % run_bytes_;
  }

 private:
  const Record& record_;
  std::uint64_t run_bytes_;
  std::size_t axes_ = 0;  // The leading axes, which step from one run to the next.
};

}  // namespace loadcombine
