// A reference-counted range of memory with its own deleter.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>

namespace loadcombine {

// The alignment of every host buffer that the library allocates.
inline constexpr std::size_t kBufferAlignment = 64;

// Heap, arena and device memory differ only in how they are released. Copies share the bytes,
// and the release runs once, on whichever thread drops the last copy.
class Buffer {
 public:
  Buffer() = default;

  // Takes ownership: `release(data)` always runs, even if this constructor throws.
  template <typename Release>
  Buffer(void* data, std::size_t size, Release release)
      : data_(static_cast<std::byte*>(data), std::move(release)), size_(size) {}

  // Refers to memory that the caller keeps alive for as long as any copy is in use.
  static Buffer Borrow(void* data, std::size_t size) {
    return {data, size, [](void*) {}};
  }

  // A part of this buffer, which keeps all of it alive.
  Buffer Share(std::byte* start, std::size_t size) const {
    Buffer part;
    part.data_ = {data_, start};
    part.size_ = size;
    return part;
  }

  std::byte* data() const { return data_.get(); }
  std::size_t size() const { return data_ ? size_ : 0; }

 private:
  std::shared_ptr<std::byte> data_;
  std::size_t size_ = 0;
};

}  // namespace loadcombine
