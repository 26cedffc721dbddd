// Bytes in memory as a source, and the other way round.
#pragma once

#include "loadcombine/core/limits.h"
#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {

std::shared_ptr<ByteSource> OwnMemory(std::string bytes, std::string name);

// The capacity that ReadAll leaves beyond the bytes of a file. simdjson then need not copy them.
inline constexpr std::size_t kSpareCapacity = 64;

// Refuses more bytes than `limit` allows. Errors do not name the source.
absl::StatusOr<std::string> ReadAll(ByteSource& source, const Limits& limits, Limit limit);

}  // namespace loadcombine
