// A kernel's inputs and outputs, whatever their kind. Both are borrowed for the length of a call.
#pragma once

#include <variant>
#include <vector>

#include "loadcombine/core/dense_tensor.h"
#include "loadcombine/core/extended_tensor.h"

namespace loadcombine {

using Input = std::variant<const DenseTensor*, const ExtendedTensor*>;
using Output = std::variant<DenseTensor*, ExtendedTensor*>;

namespace internal {

// A vector of any one kind of pointer, seen as Inputs or Outputs. Nothing is allocated, so nothing
// can throw before a kernel is ready to report it.
template <typename Variable>
class ListView {
 public:
  template <typename Pointer>
  ListView(const std::vector<Pointer>& list)  // NOLINT(google-explicit-constructor)
      : data_(list.data()), size_(list.size()), at_([](const void* data, std::size_t i) {
          return Variable(static_cast<const Pointer*>(data)[i]);
        }) {}

  std::size_t size() const { return size_; }
  Variable operator[](std::size_t i) const { return at_(data_, i); }

 private:
  const void* data_;
  std::size_t size_;
  Variable (*at_)(const void*, std::size_t);
};

}  // namespace internal
}  // namespace loadcombine
