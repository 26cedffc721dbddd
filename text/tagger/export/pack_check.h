// Recognises a slovnet or navec pack that was given in place of a model.
#pragma once

#include <absl/status/status.h>

#include <filesystem>

#include "loadcombine/core/limits.h"

namespace loadcombine {

// For a pack, returns an error that says how to export it.
absl::Status CheckNotATaggerPack(const std::filesystem::path& path, const Limits& limits);

}  // namespace loadcombine
