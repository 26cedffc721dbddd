// The one table of casts, which loading, saving and converting share.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <cstdint>

#include "core/cast/variants.h"
#include "loadcombine/core/dtype.h"
#include "loadcombine/core/fp16.h"

namespace loadcombine {

// How elements of one dtype become elements of another. Any number of threads may use one.
class Conversion {
 public:
  // A copy if the types are equal. Otherwise both must be floating, and values are rounded once, to
  // nearest even. A NaN keeps only its sign. The bits are the same on every CPU, and in any
  // floating-point mode.
  static absl::StatusOr<Conversion> For(DataType from, DataType to);

  // What `rule` does to `from`. Fails where the rule is not defined for it.
  static absl::StatusOr<Conversion> For(DataType from, Fp16 rule);

  static Conversion Copy(DataType dtype) { return {dtype, dtype, nullptr}; }

  DataType to() const { return to_; }
  std::size_t from_size() const { return from_size_; }
  std::size_t to_size() const { return to_size_; }
  bool is_copy() const { return from_ == to_; }

  std::uint64_t OutputBytes(std::uint64_t input) const { return input / from_size_ * to_size_; }
  std::uint64_t InputBytes(std::uint64_t output) const { return output / to_size_ * from_size_; }

  // Converts `count` elements, at any alignment. Returns how many overflowed: they become infinity,
  // or NaN in float8_e4m3fn, which has none. Fp16::kLikePaddle does not count them.
  std::size_t Apply(const std::byte* from, std::byte* to, std::size_t count) const;

 private:
  Conversion(DataType from, DataType to, CastFunction cast)
      : cast_(cast),
        from_(from),
        to_(to),
        from_size_(static_cast<std::uint8_t>(SizeOf(from))),
        to_size_(static_cast<std::uint8_t>(SizeOf(to))) {}

  CastFunction cast_;  // Null for a copy.
  DataType from_;
  DataType to_;
  std::uint8_t from_size_;
  std::uint8_t to_size_;
  bool counts_overflows_ = true;
};

}  // namespace loadcombine
