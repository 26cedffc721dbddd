#include "kernels/c/devices.h"

#include "core/status.h"

namespace loadcombine::c_api {

absl::StatusOr<OwnedDevice> DeviceFor(const loadcombine_cuda* gpu) {
  if (gpu == nullptr) return OpenDevice(Place());
  DeviceOptions options{.stream = gpu->stream};
  if (gpu->allocate != nullptr) {
    options.one_allocation_per_tensor = true;
    options.allocator = [pool = *gpu](std::size_t bytes) -> absl::StatusOr<Buffer> {
      if (void* memory = pool.allocate(pool.user, bytes)) return Buffer::Borrow(memory, bytes);
      return absl::ResourceExhaustedError(Cat("the caller's allocator refused ", bytes, " bytes"));
    };
  }
  return OpenDevice({"cuda", gpu->device}, options);
}

extern "C" int loadcombine_can_use_cuda(int32_t device) {
  return OpenDevice({"cuda", device}, {.stream = nullptr}).ok() ? 1 : 0;
}

}  // namespace loadcombine::c_api
