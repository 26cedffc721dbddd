// The load pipeline from end to end: index, select, plan, move and commit.
#pragma once

#include <absl/status/statusor.h>

#include <vector>

#include "loadcombine/serialize/load.h"
#include "serialize/load/destination.h"

namespace loadcombine {

// Call both under WhileUnchanged, with the options that `destination` was made with.

absl::StatusOr<Loaded> RunPipeline(const Model& model, const LoadOptions& options,
                                   Destination& destination);

// The same for records that are indexed already.
absl::StatusOr<Loaded> RunPipeline(std::vector<Record> records, const LoadOptions& options,
                                   const Limits& limits, Destination& destination);

}  // namespace loadcombine
