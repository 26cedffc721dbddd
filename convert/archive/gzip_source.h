// The content of a gzip file.
#pragma once

#include "loadcombine/core/limits.h"
#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {

// A stream, which can start again if `file` can seek. Reading to its end checks the
// CRC, which libarchive's own gzip filter does not.
std::shared_ptr<ByteSource> Gunzip(const std::shared_ptr<ByteSource>& file, const Limits& limits);

// `file` itself unless it starts like a gzip file. Errors name it.
absl::StatusOr<std::shared_ptr<ByteSource>> GunzipIfPacked(const std::shared_ptr<ByteSource>& file,
                                                           const Limits& limits);

}  // namespace loadcombine
