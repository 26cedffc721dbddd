#include "core/memory/block_pool.h"

#include <mutex>
#include <utility>

#include "core/platform/platform.h"

namespace loadcombine {

BlockPool::BlockPool(std::size_t max_blocks) { blocks_.reserve(max_blocks); }

BlockPool::~BlockPool() {
  for (const Buffer& block : blocks_) DiscardPages({block.data(), block.size()});
}

bool BlockPool::Keep(const Buffer& block) {
  const std::lock_guard lock(mutex_);
  if (blocks_.size() == blocks_.capacity()) return false;
  blocks_.push_back(block);
  return true;
}

bool BlockPool::MoveTo(std::byte* to) {
  Buffer block;
  {
    const std::lock_guard lock(mutex_);
    if (blocks_.empty()) return false;
    block = std::move(blocks_.back());
    blocks_.pop_back();
  }
  if (MovePages({block.data(), block.size()}, to)) return true;
  DiscardPages({block.data(), block.size()});
  return false;
}

}  // namespace loadcombine
