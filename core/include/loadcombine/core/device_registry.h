// The device seam: from a Place to a context. Code that takes a Place and calls OpenDevice serves
// every backend, including those that a program registers itself.
//
// "cpu" and "cuda" are built in. The functions here are thread-safe and take no lock, so they may
// also be called before main() and after fork().
#pragma once

#include <absl/base/attributes.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "loadcombine/core/buffer.h"
#include "loadcombine/core/device.h"
#include "loadcombine/core/device_context.h"
#include "loadcombine/core/place.h"

namespace loadcombine {

// A backend must reject an option that it cannot honour, with InvalidArgument.
struct DeviceOptions {
  // The backend's handle of the queue to work on, such as a cudaStream_t. It is borrowed for the
  // life of the context. Without one, the backend chooses.
  std::optional<void*> stream;
  // Replaces the backend's allocator of device memory. Called only on the thread that started the
  // load.
  std::function<absl::StatusOr<Buffer>(std::size_t bytes)> allocator;
  // Gives each tensor an allocation of its own, where neighbours would otherwise share one.
  bool one_allocation_per_tensor = false;
};

// Keeps a context alive. Copies share it, and are as thread-safe as that context is.
class OwnedDevice {
 public:
  // The host.
  OwnedDevice() = default;

  // `context` must not be null.
  template <DeviceContext Context>
  explicit OwnedDevice(std::shared_ptr<Context> context)
      : device_(*context), context_(std::move(context)) {}

  // Valid while this object or a copy of it lives. Loaded tensors may outlive both.
  Device device() const ABSL_ATTRIBUTE_LIFETIME_BOUND { return device_; }

 private:
  Device device_;
  std::shared_ptr<const void> context_;
};

// Makes a context for the backend's device number `index`. Several threads may call it at once.
using DeviceFactory =
    std::function<absl::StatusOr<OwnedDevice>(int index, const DeviceOptions& options)>;

// Makes `name` known to OpenDevice and ParsePlace for the rest of the process. AlreadyExists if it
// is taken. InvalidArgument if it is empty or has a colon, or if `factory` is empty.
absl::Status RegisterDeviceBackend(std::string name, DeviceFactory factory);

// A new context for `place`. NotFound if its backend is not registered, and otherwise what the
// backend's factory returns. Exceptions from the factory become failures.
absl::StatusOr<OwnedDevice> OpenDevice(const Place& place, const DeviceOptions& options = {});

}  // namespace loadcombine
