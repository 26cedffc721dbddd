// Reads a whole source into memory.
#pragma once

#include "loadcombine/core/limits.h"
#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {

// The capacity that ReadAll leaves beyond the bytes of a file. simdjson then need not copy them.
inline constexpr std::size_t kSpareCapacity = 64;

// Fails on more bytes than `limit` allows. Errors do not name the source.
absl::StatusOr<std::string> ReadAll(ByteSource& source, const Limits& limits, Limit limit);

// Like ReadAll, but also fails if the source has changed. Errors name the source.
absl::StatusOr<std::string> ReadWhole(const std::shared_ptr<ByteSource>& source,
                                      const Limits& limits, Limit limit = Limit::kProgram);

// `source` itself if it can seek, and otherwise all its bytes in memory. Errors name the source.
absl::StatusOr<std::shared_ptr<ByteSource>> Seekable(std::shared_ptr<ByteSource> source,
                                                     const Limits& limits);

}  // namespace loadcombine
