// A contiguous, row-major tensor on any device.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "loadcombine/core/buffer.h"
#include "loadcombine/core/dtype.h"
#include "loadcombine/core/place.h"
#include "loadcombine/core/shape.h"

namespace loadcombine {

// Copies share the payload, as in Paddle. A tensor's dtype, shape, LoD and buffer always agree.
// Const calls are thread-safe; writes to a shared payload are not synchronised.
class DenseTensor {
 public:
  // An uninitialised tensor, ready to be a kernel's output.
  DenseTensor() = default;

  // Wraps `buffer`, which must hold at least the bytes that dtype and shape require.
  static absl::StatusOr<DenseTensor> FromBuffer(DataType dtype, Shape shape, Buffer buffer,
                                                Place place = {}, LoD lod = {});

  // Makes a host tensor from a copy of exactly the bytes that dtype and shape require.
  static absl::StatusOr<DenseTensor> FromBytes(DataType dtype, Shape shape,
                                               std::span<const std::byte> bytes, LoD lod = {});

  template <Element T>
  static absl::StatusOr<DenseTensor> FromValues(const Shape& shape, const std::vector<T>& values,
                                                const LoD& lod = {}) {
    return FromBytes(*kDataTypeOf<T>, shape, std::as_bytes(std::span(values)), lod);
  }

  // False for a default-constructed or moved-from tensor.
  bool initialized() const { return buffer_.data() != nullptr; }

  DataType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const LoD& lod() const { return lod_; }
  const Place& place() const { return place_; }
  const Buffer& buffer() const { return buffer_; }
  std::size_t nbytes() const { return initialized() ? nbytes_ : 0; }
  std::size_t numel() const { return nbytes() / SizeOf(dtype_); }

  // An address on place(). Never null for an initialised tensor, even an empty one.
  const std::byte* data() const { return buffer_.data(); }
  std::byte* data() { return buffer_.data(); }

  // The elements, valid while the buffer lives. Fails unless the tensor is on the host, of type T
  // and aligned for it.
  template <Element T>
  absl::StatusOr<std::span<const T>> values() const {
    return Span<const T>();
  }
  template <Element T>
  absl::StatusOr<std::span<T>> values() {
    return Span<T>();
  }

 private:
  absl::Status CheckHostAccess(DataType dtype, std::size_t alignment) const;

  template <typename T>
  absl::StatusOr<std::span<T>> Span() const {
    absl::Status status = CheckHostAccess(*kDataTypeOf<std::remove_const_t<T>>, alignof(T));
    if (!status.ok()) return status;
    return std::span(reinterpret_cast<T*>(buffer_.data()), numel());
  }

  DataType dtype_ = DataType::kFloat32;
  std::size_t nbytes_ = 0;
  Shape shape_;
  LoD lod_;
  Place place_;
  Buffer buffer_;
};

// Some rows of a tensor that is `height` rows tall: row i of `value` is row rows[i] of the whole.
struct SelectedRows {
  std::vector<std::int64_t> rows;
  std::int64_t height = 0;
  DenseTensor value;
};

}  // namespace loadcombine
