// A payload has one checksum for each block, so that any part of it can be checked on its own, and
// by any thread.
#pragma once

#include <absl/status/status.h>

#include <algorithm>
#include <span>

#include "loadcombine/serialize/record.h"
#include "serialize/io/interval.h"

namespace loadcombine {

// Part of the format. A slice reads up to this many extra bytes at each end. The sums add 0.05%.
inline constexpr std::size_t kChecksumBlockBytes = 16 << 10;

constexpr std::uint64_t BlockCount(std::uint64_t bytes) {
  return bytes / kChecksumBlockBytes + (bytes % kChecksumBlockBytes == 0 ? 0 : 1);
}

// The blocks that `part` of a record's payload touches. The last may be short.
inline Interval WholeBlocksOf(const Record& record, Interval part) {
  return {part.begin - part.begin % kChecksumBlockBytes,
          std::min<std::uint64_t>(BlockCount(part.end) * kChecksumBlockBytes, record.bytes)};
}

// Of a record in an indexed file.
struct BlockChecksums {
  std::vector<std::uint64_t> block_sums;
  std::shared_ptr<const Metadata> metadata;  // The file's. Never null.
};

// In both, `blocks` starts where a block does, and ends where one does or with the payload.

// Writes BlockCount(blocks.size()) sums.
void SumBlocks(std::span<const std::byte> blocks, std::uint64_t* sums);

// `blocks` is at `offset` in the payload of a record that has checksums. A difference is DataLoss.
absl::Status CheckBlocks(const Record& record, std::uint64_t offset,
                         std::span<const std::byte> blocks);

}  // namespace loadcombine
