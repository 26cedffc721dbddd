// Holds a context to the limits that UploadPolicy states.
#pragma once

#include "loadcombine/core/device_context.h"

namespace loadcombine {

absl::Status CheckUploadPolicy(const UploadPolicy& policy);

}  // namespace loadcombine
