// Which bytes of a file belong to the zip archive in it. libarchive skips the rest in silence.
#pragma once

#include <optional>
#include <vector>

#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {

struct ByteRange {
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;

  std::uint64_t end() const { return offset + bytes; }
};

struct ZipLayout {
  // Set unless the archive fills the file. Of several archives end to end, this is the last.
  std::optional<ByteRange> extent;
  // What lies before it, between its members and after it.
  std::vector<ByteRange> unused;
};

// `file` can seek. Reads the zip's directory, and leaves it to ArchiveReader to report a missing or
// damaged one. Errors do not name the file.
absl::StatusOr<ZipLayout> ReadZipLayout(ByteSource& file);

}  // namespace loadcombine
