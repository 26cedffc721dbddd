// One device, and the way to call the driver for it from any thread.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>

#include "core/cuda/driver.h"
#include "loadcombine/core/buffer.h"

namespace loadcombine::cuda {

inline CUdeviceptr AddressOf(const void* on_device) {
  return reinterpret_cast<std::uintptr_t>(on_device);
}

// A handle to a device's primary context, which is the one that the CUDA runtime, and so every
// framework, uses. It is never released: tensors and pinned memory outlive their CUDAContext.
class Gpu {
 public:
  using Call = absl::FunctionRef<CUresult(const Driver&)>;

  static absl::StatusOr<Gpu> Open(int index);

  // Makes `call` with this device current, and then leaves the thread's own device as it was.
  absl::Status Try(std::string_view action, Call call) const;
  // For a wait or a release, which is better made without the device being current than not at all.
  absl::Status Insist(std::string_view action, Call call) const;
  // For a destructor, which has nobody to tell. At exit or after a fork, the driver refuses.
  void Release(Call call) const;

  absl::StatusOr<Buffer> Allocate(std::size_t bytes) const;

 private:
  Gpu(const Driver* driver, int index, CUcontext context)
      : driver_(driver), index_(index), context_(context) {}

  CUresult WhileCurrent(Call call, bool insist) const;
  absl::Status Check(CUresult result, std::string_view action) const;

  const Driver* driver_;
  int index_;
  CUcontext context_;
};

}  // namespace loadcombine::cuda
