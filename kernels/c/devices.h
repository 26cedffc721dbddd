// From a loadcombine_cuda to a device.
#pragma once

#include "loadcombine/core/device_registry.h"
#include "loadcombine/loadcombine_c.h"

namespace loadcombine::c_api {

// The host for null. `*gpu` is copied.
absl::StatusOr<OwnedDevice> DeviceFor(const loadcombine_cuda* gpu);

}  // namespace loadcombine::c_api
