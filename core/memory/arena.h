// One allocation for all the host outputs of a load.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/memory/block_pool.h"
#include "core/memory/page_policy.h"
#include "core/platform/platform.h"
#include "loadcombine/core/buffer.h"

namespace loadcombine {

// Page faults on the destination are most of the cost of a load, and only a shared, aligned range
// lets small and odd-sized tensors use huge pages.
//
// A block goes back to the system when the last buffer that touches it dies, so a surviving tensor
// pins less than two blocks beyond its own size.
class Arena : public std::enable_shared_from_this<Arena> {
 public:
  static constexpr std::size_t kBlockBytes = kHugePageBytes;

  // A smaller arena comes from AllocateSmallArena, which may reuse resident pages, and is freed as
  // a whole. New pages take longer to fault in than to fill; see the ocr cases in scripts/bench.
  static constexpr std::size_t kMinMappedBytes = std::size_t{16} << 20;

  // Starts on a page, unless it is tiny. Reserves address space; no page is touched yet.
  // Without `use_reload_history`, it neither reads nor adds to the process's ReloadHistory. While
  // `pool` lives, unused blocks go there, and new ones come from there.
  static absl::StatusOr<std::shared_ptr<Arena>> Create(std::size_t bytes,
                                                       bool use_reload_history = true,
                                                       std::weak_ptr<BlockPool> pool = {});

  // Whether the history counts this as a repeated load, which keeps huge pages whatever they cost.
  bool is_reload() const { return policy_.always_huge() > 0; }

  // Returns a non-empty range, which keeps its memory alive. Take all the buffers before any is
  // filled or dropped.
  Buffer Take(std::size_t offset, std::size_t bytes);

  // Faults a range in, ahead of filling it. In an arena that is not small, the range starts
  // where a block does. Threads may prepare different ranges at once, and should take them in
  // increasing order.
  absl::Status Prepare(std::size_t offset, std::size_t bytes);

  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

 private:
  Arena(Buffer memory, std::size_t blocks, ReloadHistory* history);

  void ApplyToBlocks(void (*action)(std::span<std::byte>), std::size_t first_block,
                     std::size_t blocks);
  void Recycle(std::size_t first_block, std::size_t end_block);
  void Release(std::size_t first_block, std::size_t end_block);

  Buffer memory_;
  // For each block, the live buffers that touch it. Empty for a small arena.
  std::vector<std::atomic<std::uint32_t>> users_;
  ReloadHistory* history_;  // Or null.
  PagePolicy policy_;
  std::weak_ptr<BlockPool> pool_;
};

}  // namespace loadcombine
