// Ranges of an archive's bytes.
#pragma once

#include <cstdint>

namespace loadcombine {

struct ByteRange {
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;

  std::uint64_t end() const { return offset + bytes; }
};

// Bytes that belong to no member.
struct UnusedBytes {
  ByteRange range;
  const char* reason;
};

}  // namespace loadcombine
