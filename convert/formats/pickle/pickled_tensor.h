// Recognises the calls by which PyTorch, NumPy and Paddle would rebuild one tensor.
#pragma once

#include <functional>

#include "convert/formats/pickle/pickle.h"
#include "convert/formats/storage.h"

namespace loadcombine {

// What PyTorch's persistent id says of a storage.
struct StorageId {
  std::string_view key;
  std::optional<DataType> dtype;  // Nothing if it is untyped or quantised.
  std::uint64_t count;
  std::uint64_t bytes;
};

// A legacy file also refers to the classes of modules by persistent ids.
bool IsStorageId(const Pickled& object);
absl::StatusOr<StorageId> ParseStorageId(const Pickled& id);

// Where the bytes are that a pickle refers to.
struct PickledFile {
  std::shared_ptr<ByteSource> pickle;
  // Set only for PyTorch's files. Gives null for an unknown key.
  std::function<const StorageBytes*(std::string_view key)> find_storage;
  // For the records that lie in the pickle itself. Set, with no ranges, if it has been verified.
  std::shared_ptr<const RangeChecksums> pickle_checksums;
};

// As RecordOfStorage. DataLoss unless the file has the storage as `id` describes it.
absl::StatusOr<Record> ReadPickledStorage(const StorageId& id, const PickledFile& file);

// A call that rebuilds a tensor. Its parts are kept apart, as _rebuild_from_type passes them so.
struct RebuildCall {
  std::string_view callee;
  const Pickled* arguments;
  const Pickled* state;
  // Set if the result is cast to this on its way to a device.
  const Pickled* device_dtype = nullptr;
};

// Looks through what only adds a name, a gradient, attributes or a device to a tensor.
RebuildCall Unwrapped(const Pickled& object);

// Whether the object is a tensor of any kind, even one that cannot be read.
bool IsPickledTensor(const Pickled& object);

// Whether it is a NumPy scalar that reads as a tensor with no axes. It also serves as a key or a
// setting, so it does not count for IsPickledTensor.
bool IsNumpyNumber(const Pickled& object);

// Whether it is a NumPy array of strings or of Python objects.
bool IsNonNumericArray(const Pickled& object);

// Whether it is a NumPy array or number, or a tensor of PyTorch's that is one view of one storage.
bool IsDenseTensor(const Pickled& object);

// Whether it is wrapped as only paddle.save wraps an array.
bool IsPaddleTensor(const Pickled& object);

// The states that hold the Python attributes of a dense tensor or another object. Each is a map.
std::vector<const Pickled*> AttributesOf(const Pickled& object);

// A NumPy scalar as Python would print it, if it is an integer or a string.
std::optional<std::string> TextOfNumpyScalar(const Pickled& object);

// An address that a tensor shares with whatever only wraps it.
const Pickled* IdentityOfTensor(const Pickled& object);

// A record with no name, and perhaps with a view for a Gatherer. It is an unsupported one for a
// tensor that cannot be loaded, and for any other object. Errors say nothing of the place.
absl::StatusOr<Record> ReadPickledTensor(const Pickled& object, const PickledFile& file,
                                         const Limits& limits);

// A tuple of sizes or strides.
absl::StatusOr<Shape> ReadPickledShape(const Pickled& object, const Limits& limits);

// From NumPy's "f4" and the like, which has no byte order.
std::optional<DataType> DataTypeOfNumpyCode(std::string_view code);

// The reverse. Nothing for a type that NumPy lacks.
std::optional<std::string_view> NumpyCodeOf(DataType dtype);

// The same as Paddle writes them. Nothing for a type that it would not read back.
std::optional<std::string_view> PdparamsCodeOf(DataType dtype);

}  // namespace loadcombine
