// Keeps writes out of the Hugging Face cache. Its files are named after their content and shared by
// every program on the machine, and nothing checks them again.
#pragma once

#include <absl/status/status.h>

#include <filesystem>

#include "loadcombine/serialize/save.h"

namespace loadcombine {

// InvalidArgument if writing `path` would change a file of any such cache, through whatever links.
// A new file in a snapshot is only a warning, and so is one that was added to it earlier.
// A cache is told by its layout, wherever it lies.
// Errors do not name the path.
absl::Status CheckOutsideHubCache(const std::filesystem::path& path, const WarningHandler& warn);

}  // namespace loadcombine
