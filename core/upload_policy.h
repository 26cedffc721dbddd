// Checks a context's UploadPolicy against the limits that device_context.h documents.
#pragma once

#include "loadcombine/core/device_context.h"

namespace loadcombine {

absl::Status CheckUploadPolicy(const UploadPolicy& policy);

}  // namespace loadcombine
