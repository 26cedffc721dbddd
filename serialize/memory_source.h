// Bytes in memory as a source, and the other way round.
#pragma once

#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {

std::shared_ptr<ByteSource> OwnMemory(std::string bytes, std::string name);

// Errors name the source.
absl::StatusOr<std::string> ReadAll(ByteSource& source);

}  // namespace loadcombine
