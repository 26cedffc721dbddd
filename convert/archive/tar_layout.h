// What a tar's bytes show of a member that was cut and continued by other data. A tar has no
// checksum of its members, and libarchive takes any block of zeros for its end.
#pragma once

#include <map>
#include <vector>

#include "convert/archive/byte_range.h"
#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {

struct TarLayout {
  std::vector<ByteRange> payloads;  // Of each entry, without the padding.
  std::uint64_t end_mark = 0;       // Where the last entry's padding ends.
  std::uint64_t zeros_end = 0;      // Of the zeros that start there.
  std::uint64_t size = 0;

  // Whether it ends with its end mark, padded to a whole record or not at all, as writers leave it.
  bool EndsAsUsual() const;
  // Whether the data stops in its end mark or in the middle of a block.
  bool IsCut() const;
};

// For each member that cannot be trusted, by its position among the entries, the error that says
// why. Zeros that a whole tar could also end in are added to `unused` instead, for a warning. Reads
// all the payloads of `tar` once, in order. Errors do not name the file.
absl::StatusOr<std::map<std::size_t, absl::Status>> FindSplicedMembers(
    ByteSource& tar, const TarLayout& layout, std::vector<UnusedBytes>& unused);

}  // namespace loadcombine
