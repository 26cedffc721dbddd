// Kernel arguments that are not dense tensors.
#pragma once

#include <any>

namespace loadcombine {

// The base of RawTensor and Vocab.
class ExtendedTensor {
 public:
  virtual ~ExtendedTensor() = default;

 protected:
  ExtendedTensor() = default;
  ExtendedTensor(const ExtendedTensor&) = default;
  ExtendedTensor& operator=(const ExtendedTensor&) = default;
};

// Holds nothing, or one value of any copyable type.
class RawTensor final : public ExtendedTensor {
 public:
  bool empty() const { return !value_.has_value(); }

  template <typename T>
  bool IsType() const {
    return Get<T>() != nullptr;
  }

  // Null unless a T is held.
  template <typename T>
  const T* Get() const {
    return std::any_cast<T>(&value_);
  }

  // Makes a T first if nothing is held. Null if another type is.
  template <typename T>
  T* GetMutable() {
    if (empty()) value_.emplace<T>();
    return std::any_cast<T>(&value_);
  }

  void Clear() { value_.reset(); }

 private:
  std::any value_;
};

}  // namespace loadcombine
