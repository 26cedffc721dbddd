// Files as byte sources.
#pragma once

#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {

// Like OpenFile, but a regular file holds no descriptor between reads. A folder with one file for
// each variable can have more files than a process may keep open.
absl::StatusOr<std::shared_ptr<ByteSource>> OpenFileBriefly(const std::filesystem::path& path);

}  // namespace loadcombine
