// Puts attachments after a model's own records.
#pragma once

#include "loadcombine/convert/convert.h"

namespace loadcombine {

// Each takes the place of an earlier one with its prefix. InvalidArgument if the model's own
// records have that prefix.
absl::StatusOr<Model> WithAttachments(Model model, std::span<const Attachment> attachments);

}  // namespace loadcombine
