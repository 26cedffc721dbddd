// Save without its check of the path, for callers that have made that check, and for the kernels,
// which write wherever Paddle's do.
#pragma once

#include "core/cast/cast.h"
#include "loadcombine/serialize/save.h"

namespace loadcombine {

absl::Status WriteValues(std::span<const ValueRef> values, const std::filesystem::path& path,
                         const SaveOptions& options);

// The same in two steps, between which a caller may reorder and rename the records.
struct PlannedRecord {
  Record record;
  Conversion conversion;
};

// Decides the casts. `records` have no views. Errors do not name the path.
absl::StatusOr<std::vector<PlannedRecord>> PlanSave(std::vector<Record> records,
                                                    const SaveOptions& options);

// The names are the records' own, not those in `options`.
absl::Status WritePlanned(std::span<const PlannedRecord> plan, const std::filesystem::path& path,
                          const SaveOptions& options);

}  // namespace loadcombine
