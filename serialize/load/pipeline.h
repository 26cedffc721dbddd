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

// The same for records that are indexed already. `ahead` is set if the caller reads them ahead.
absl::StatusOr<Loaded> RunPipeline(std::vector<Record> records, const LoadOptions& options,
                                   const Limits& limits, Destination& destination,
                                   const ReadAhead* ahead = nullptr);

// LoadRecords, whose host tensors recycle their memory through `pool`. It does its own check for
// changes.
absl::StatusOr<Loaded> LoadRecordsWithPool(std::vector<Record> records, const LoadOptions& options,
                                           const Limits& limits,
                                           const std::weak_ptr<BlockPool>& pool,
                                           const ReadAhead* ahead = nullptr);

}  // namespace loadcombine
