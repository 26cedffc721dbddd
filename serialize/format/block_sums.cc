#include "serialize/format/block_sums.h"

#include <algorithm>

#include "core/checksum.h"
#include "core/status.h"

namespace loadcombine {
namespace {

std::span<const std::byte> BlockAt(std::span<const std::byte> blocks, std::size_t offset) {
  return blocks.subspan(offset, std::min(kChecksumBlockBytes, blocks.size() - offset));
}

}  // namespace

void SumBlocks(std::span<const std::byte> blocks, std::uint64_t* sums) {
  for (std::size_t at = 0; at < blocks.size(); at += kChecksumBlockBytes)
    *sums++ = Xxh3(BlockAt(blocks, at));
}

absl::Status CheckBlocks(const Record& record, std::uint64_t offset,
                         std::span<const std::byte> blocks) {
  for (std::size_t at = 0; at < blocks.size(); at += kChecksumBlockBytes) {
    const std::span<const std::byte> block = BlockAt(blocks, at);
    if (Xxh3(block) == record.seal->block_sums.at((offset + at) / kChecksumBlockBytes)) continue;
    return DataLoss("the payload fails its checksum in the ", Counted(block.size(), "byte"),
                    " from offset ", record.offset + offset + at,
                    "; the file is damaged, so fetch or convert it again");
  }
  return absl::OkStatus();
}

}  // namespace loadcombine
