// PyTorch's quantised, sparse and nested tensors, as the dense tensors and numbers that they
// consist of. Each part is named after the method that gives it in PyTorch:
// docs/reference/formats.md.
#pragma once

#include "convert/formats/pickle/pickled_tensor.h"

namespace loadcombine {

struct TensorPart {
  std::string_view name;  // A static string.
  Record record;          // With no name, and perhaps with a view for a Gatherer.
  // Set if the pickle has it as a number or a tuple of them, and not as a tensor.
  const Pickled* value = nullptr;
};

struct CompositeTensor {
  std::string kind;  // Such as "torch.qint8" or "torch.sparse_csr".
  std::vector<TensorPart> parts;
};

// Whether it is of one of those kinds, even in a form that is not known.
bool IsCompositeTensor(const Pickled& object);

// Nothing for any other object, and for a form that is not known or has an unsupported part.
// ReadPickledTensor lists those. Errors say nothing of the place.
absl::StatusOr<std::optional<CompositeTensor>> ReadCompositeTensor(const Pickled& object,
                                                                   const PickledFile& file,
                                                                   const Limits& limits);

// The dtype that torch.tensor gives a Python float, int or bool. Nothing for any other object.
std::optional<DataType> TensorTypeOfNumber(const Pickled& object);

// A Python number as a tensor with no axes, as torch.tensor(number, dtype=dtype) makes it. Nothing
// unless it is a float for float32 or float64, or an integer for int64 or bool.
std::optional<Record> RecordOfNumber(const Pickled& number, DataType dtype,
                                     const PickledFile& file);

}  // namespace loadcombine
