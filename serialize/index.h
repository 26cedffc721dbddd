// The pipeline's first step: from sources to a checked list of records.
#pragma once

#include <absl/functional/function_ref.h>

#include "loadcombine/serialize/model.h"

namespace loadcombine {

// BuildIndex, with a call for each record at the one moment when a stream can give its payload.
absl::StatusOr<std::vector<Record>> WalkRecords(
    const Model& model, absl::FunctionRef<absl::Status(const Record&)> at_payload);

}  // namespace loadcombine
