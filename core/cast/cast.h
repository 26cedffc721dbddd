// What becomes of a tensor's elements on their way in or out.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <cstring>

#include "core/cast/half_variants.h"
#include "loadcombine/core/dtype.h"
#include "loadcombine/core/fp16.h"

namespace loadcombine {

class Conversion {
 public:
  // Fails where `rule` cannot cast `from`.
  static absl::StatusOr<Conversion> For(DataType from, Fp16 rule);

  static Conversion Copy(DataType dtype) { return {dtype, dtype, nullptr}; }

  DataType to() const { return to_; }
  std::size_t from_size() const { return from_size_; }
  std::size_t to_size() const { return to_size_; }
  bool is_copy() const { return cast_ == nullptr; }

  // Converts `count` elements, at any alignment.
  void Apply(const std::byte* from, std::byte* to, std::size_t count) const {
    if (is_copy()) {
      std::memcpy(to, from, count * from_size_);
    } else {
      cast_(from, to, count);
    }
  }

 private:
  Conversion(DataType from, DataType to, CastFunction cast)
      : to_(to), from_size_(SizeOf(from)), to_size_(SizeOf(to)), cast_(cast) {}

  DataType to_;
  std::size_t from_size_;
  std::size_t to_size_;
  CastFunction cast_;
};

// How many of `count` finite values became infinite when `from` was cast to `halves`.
std::size_t CountOverflows(DataType from_type, const std::byte* from, const std::byte* halves,
                           std::size_t count);

}  // namespace loadcombine
