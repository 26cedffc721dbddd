// The device context for ordinary host memory.
#pragma once

#include "loadcombine/core/device_context.h"

namespace loadcombine {

// Stateless and thread-safe. A load on this context lays its outputs out in one arena whose
// pages go back to the system as the tensors are destroyed.
class CPUContext {
 public:
  static Place GetPlace() { return {}; }
  // Uninitialised, and aligned to kBufferAlignment.
  static absl::StatusOr<Buffer> Allocate(std::size_t bytes);
  static absl::Status CopyToDevice(void* to, const void* from, std::size_t bytes);
  static absl::Status CopyToHost(void* to, const void* from, std::size_t bytes);
  static absl::Status Wait() { return absl::OkStatus(); }
};

static_assert(DeviceContext<CPUContext>);

}  // namespace loadcombine
