#include "loadcombine/core/dense_tensor.h"

#include <algorithm>

#include "core/status.h"
#include "loadcombine/core/cpu_context.h"

namespace loadcombine {
namespace {

absl::Status WrongSize(DataType dtype, const Shape& shape, std::size_t needed, std::size_t given) {
  return InvalidArgument(NameOf(dtype), " ", ToString(shape), " takes ", Counted(needed, "byte"),
                         ", not ", given);
}

}  // namespace

absl::StatusOr<DenseTensor> DenseTensor::FromBuffer(DataType dtype, Shape shape, Buffer buffer,
                                                    Place place, LoD lod) {
  LC_ASSIGN_OR_RETURN(const std::uint64_t nbytes, ByteSize(dtype, shape));
  if (buffer.size() < nbytes) return WrongSize(dtype, shape, nbytes, buffer.size());
  LC_RETURN_IF_ERROR(CheckLoD(lod, shape));
  if (buffer.data() == nullptr) {
    alignas(kBufferAlignment) static std::byte nothing;
    buffer = Buffer::Borrow(&nothing, 0);
  }
  DenseTensor tensor;
  tensor.dtype_ = dtype;
  tensor.nbytes_ = nbytes;
  tensor.shape_ = std::move(shape);
  tensor.lod_ = std::move(lod);
  tensor.place_ = std::move(place);
  tensor.buffer_ = std::move(buffer);
  return tensor;
}

absl::StatusOr<DenseTensor> DenseTensor::FromBytes(DataType dtype, Shape shape,
                                                   std::span<const std::byte> bytes, LoD lod) {
  LC_ASSIGN_OR_RETURN(const std::uint64_t nbytes, ByteSize(dtype, shape));
  if (bytes.size() != nbytes) return WrongSize(dtype, shape, nbytes, bytes.size());
  LC_ASSIGN_OR_RETURN(Buffer buffer, CPUContext::Allocate(nbytes));
  std::copy(bytes.begin(), bytes.end(), buffer.data());
  return FromBuffer(dtype, std::move(shape), std::move(buffer), Place{}, std::move(lod));
}

absl::Status DenseTensor::CheckHostAccess(DataType dtype, std::size_t alignment) const {
  if (!initialized()) return InvalidArgument("the tensor is not initialised");
  if (!place_.is_cpu()) return InvalidArgument("the tensor is on ", ToString(place_), ", not cpu");
  if (dtype != dtype_) {
    return InvalidArgument("the tensor holds ", NameOf(dtype_), ", not ", NameOf(dtype));
  }
  if (reinterpret_cast<std::uintptr_t>(data()) % alignment != 0) {
    return InvalidArgument("the tensor's buffer is not aligned for ", NameOf(dtype));
  }
  return absl::OkStatus();
}

}  // namespace loadcombine
