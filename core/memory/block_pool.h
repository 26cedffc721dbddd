// Passes the memory of freed tensors on to later arenas.
#pragma once

#include <cstddef>
#include <vector>

#include "core/platform/fork_safe_mutex.h"
#include "loadcombine/core/buffer.h"

namespace loadcombine {

// Faulting in and zeroing a block takes longer than filling it. So a stream, whose consumer mostly
// frees a tensor soon, moves freed blocks into its next batches. Thread-safe.
class BlockPool {
 public:
  explicit BlockPool(std::size_t max_blocks);
  BlockPool(const BlockPool&) = delete;
  BlockPool& operator=(const BlockPool&) = delete;
  ~BlockPool();

  // Keeps an unused block of an arena, unless the pool is full. It does not allocate.
  bool Keep(const Buffer& block);

  // Gives the memory of a kept block to the one at `to`, if there is any.
  bool MoveTo(std::byte* to);

 private:
  std::vector<Buffer> blocks_;  // Its capacity is the limit, which a forked child may find at 0.
  ForkSafeMutex mutex_{&blocks_};
};

}  // namespace loadcombine
