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

  // Runs `call` with this device current, and then restores the thread's own device.
  absl::Status Run(std::string_view action, Call call) const;
  // Also runs `call` if cuCtxPushCurrent fails. A wait or a release must never be skipped.
  absl::Status RunEvenIfNotCurrent(std::string_view action, Call call) const;
  // The same for a destructor, so errors are ignored. They are normal at exit and after a fork.
  void Release(Call call) const;

  absl::StatusOr<Buffer> Allocate(std::size_t bytes) const;

 private:
  Gpu(const Driver* driver, int index, CUcontext context)
      : driver_(driver), index_(index), context_(context) {}

  CUresult WhileCurrent(Call call, bool even_if_not_current) const;
  absl::Status Check(CUresult result, std::string_view action) const;

  const Driver* driver_;
  int index_;
  CUcontext context_;
};

}  // namespace loadcombine::cuda
