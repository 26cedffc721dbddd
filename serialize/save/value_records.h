// The first step of a save: values become records, which the write loop reads like a file's.
#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <vector>

#include "loadcombine/serialize/save.h"

namespace loadcombine {

// The name of those records' sources, as messages give it.
inline constexpr const char* kValuesName = "the values";

// One record for each value, before any cast, and named as `options` say. Their sources borrow the
// tensors and the device's context.
absl::StatusOr<std::vector<Record>> RecordsOfValues(std::span<const ValueRef> values,
                                                    const SaveOptions& options);

}  // namespace loadcombine
