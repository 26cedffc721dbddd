// A growable array for hot loops, which reserve space once and then write through a pointer.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>

namespace loadcombine::text {

template <typename T>
class AppendBuffer {
 public:
  // Returns the end, with space for `count` more items. SetEnd commits what is written there.
  T* Reserve(std::size_t count) {
    if (capacity_ - size_ < count) Grow(count);
    return data_.get() + size_;
  }
  void SetEnd(const T* end) { size_ = end - data_.get(); }

  void Add(const T& item) {
    *Reserve(1) = item;
    ++size_;
  }
  void Add(const T* items, std::size_t count) { SetEnd(std::copy_n(items, count, Reserve(count))); }
  void Clear() { size_ = 0; }

  std::size_t size() const { return size_; }
  T* data() const { return data_.get(); }
  T& operator[](std::size_t i) const { return data_[i]; }
  T& back() const { return data_[size_ - 1]; }
  std::span<T> span() const { return {data_.get(), size_}; }

 private:
  [[gnu::noinline]] void Grow(std::size_t count) {
    const std::size_t capacity = std::max(2 * capacity_, size_ + count);
    auto larger = std::make_unique_for_overwrite<T[]>(capacity);
    std::copy_n(data_.get(), size_, larger.get());
    data_ = std::move(larger);
    capacity_ = capacity;
  }

  std::unique_ptr<T[]> data_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace loadcombine::text
