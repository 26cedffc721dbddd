// Makes one model from another by editing its index.
#pragma once

#include <absl/functional/function_ref.h>

#include "loadcombine/serialize/model.h"
#include "serialize/model/index.h"

namespace loadcombine {

// A part that cannot seek is first read into memory. Errors of `edit` get the model's name.
absl::StatusOr<Model> Reindexed(Model model, absl::FunctionRef<absl::Status(RecordList&)> edit);

}  // namespace loadcombine
