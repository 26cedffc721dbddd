// Which bytes of a file belong to the zip archive in it. libarchive silently skips the rest.
#pragma once

#include <optional>
#include <vector>

#include "convert/archive/byte_range.h"
#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {

// As the directory has it.
struct ZipMemberSpan {
  std::uint64_t offset;  // Of its local header, in the archive.
  std::uint64_t packed_bytes;
  bool has_descriptor;
  std::uint32_t crc;
};

struct ZipLayout {
  // Of the archive in the file. Of several archives end to end, this is the last.
  ByteRange extent;
  // What lies before its first member, and after its end.
  std::vector<UnusedBytes> unused;

  std::vector<ZipMemberSpan> members;  // In the order of their offsets.
  std::uint64_t directory_offset = 0;

  // The member whose data starts at `data_offset` of the archive, or null. Only a local header
  // gives that start, and libarchive reads them all.
  const ZipMemberSpan* MemberAt(std::uint64_t data_offset) const;
  // What lies between that member and the next.
  std::optional<UnusedBytes> GapAfter(std::uint64_t data_offset) const;
};

// `file` can seek. Reads the zip's directory, and leaves it to ArchiveReader to report a missing or
// damaged one. Errors do not name the file.
absl::StatusOr<ZipLayout> ReadZipLayout(ByteSource& file);

}  // namespace loadcombine
