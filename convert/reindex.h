// Makes one model from another by editing its index.
#pragma once

#include <absl/functional/function_ref.h>

#include "loadcombine/serialize/model.h"
#include "serialize/ready_index.h"

namespace loadcombine {

// A part that cannot seek is first read into memory. Errors of `edit` get the model's name.
absl::StatusOr<Model> Reindexed(Model model, absl::FunctionRef<absl::Status(ReadyIndex&)> edit);

// What a converted file should carry: the model's metadata, and then what else is known of it.
Metadata MetadataToCarry(const ReadyIndex& index);

// For weights on their way to Paddle. A square matrix fits either way, so no check would show it.
bool HasTorchLayout(const Metadata& metadata);
inline constexpr std::string_view kTorchLayoutWarning =
    "the weights of linear layers are out by in, as PyTorch has them, and Paddle's are in by out; "
    "a table with transpose rules turns them";

}  // namespace loadcombine
