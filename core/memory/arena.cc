#include "core/memory/arena.h"

#include <algorithm>
#include <chrono>

#include "core/memory/small_arenas.h"
#include "core/status.h"
#include "core/stopwatch.h"

namespace loadcombine {
namespace {

ReloadHistory process_history;  // Not constinit, which a std::mutex on Windows cannot be.

}  // namespace

Arena::Arena(Buffer memory, std::size_t blocks, ReloadHistory* history)
    : memory_(std::move(memory)),
      users_(blocks),
      history_(history),
      policy_(history != nullptr ? history->Allocating(std::chrono::steady_clock::now()) : 0) {}

Arena::~Arena() {
  if (history_ != nullptr) history_->Freed(users_.size(), std::chrono::steady_clock::now());
}

absl::StatusOr<std::shared_ptr<Arena>> Arena::Create(std::size_t bytes, bool use_reload_history,
                                                     std::weak_ptr<BlockPool> pool) {
  if (bytes < kMinMappedBytes) {
    LC_ASSIGN_OR_RETURN(Buffer memory, AllocateSmallArena(bytes));
    return std::shared_ptr<Arena>(new Arena(std::move(memory), 0, nullptr));
  }
  LC_ASSIGN_OR_RETURN(Buffer memory, MapHugePages(bytes));
  std::shared_ptr<Arena> arena(new Arena(std::move(memory), (bytes - 1) / kBlockBytes + 1,
                                         use_reload_history ? &process_history : nullptr));
  arena->pool_ = std::move(pool);
  return arena;
}

Buffer Arena::Take(std::size_t offset, std::size_t bytes) {
  if (users_.empty()) return memory_.Share(memory_.data() + offset, bytes);
  const std::size_t first = offset / kBlockBytes;
  const std::size_t end = (offset + bytes - 1) / kBlockBytes + 1;
  for (std::size_t block = first; block < end; ++block) ++users_[block];
  return {memory_.data() + offset, bytes,
          [arena = shared_from_this(), first, end](void*) { arena->Release(first, end); }};
}

absl::Status Arena::Prepare(std::size_t offset, std::size_t bytes) {
  if (memory_.size() < kMinPagedBytes) return absl::OkStatus();
  const std::size_t end = std::min(offset + bytes, memory_.size());
  std::byte* const base = memory_.data();
  if (users_.empty()) {
    // The heap may have reused resident pages, and populating those again takes time.
    if (IsResident(base + offset)) return absl::OkStatus();
    return PopulatePages({base + offset, end - offset});
  }

  // Each block is timed, and the policy picks the page size of the blocks after it.
  const std::shared_ptr<BlockPool> pool = pool_.lock();
  for (; offset < end; offset += kBlockBytes) {
    if (pool && end - offset >= kBlockBytes && pool->MoveTo(base + offset)) continue;
    const std::size_t block = offset / kBlockBytes;
    Stopwatch stopwatch;
    LC_RETURN_IF_ERROR(PopulatePages({base + offset, std::min(kBlockBytes, end - offset)}));
    ApplyToBlocks(AvoidHugePages, block + 1, policy_.SmallBlocksAfter(block, stopwatch.Lap()));
  }
  return absl::OkStatus();
}

// Leaves out any part that is past the end of the arena.
void Arena::ApplyToBlocks(void (*action)(std::span<std::byte>), std::size_t first_block,
                          std::size_t blocks) {
  const std::size_t offset = first_block * kBlockBytes;
  if (blocks == 0 || offset >= memory_.size()) return;
  action({memory_.data() + offset, std::min(blocks * kBlockBytes, memory_.size() - offset)});
}

// What the pool does not take goes back to the system.
void Arena::Recycle(std::size_t first_block, std::size_t end_block) {
  if (const std::shared_ptr<BlockPool> pool = pool_.lock()) {
    const std::size_t whole_end = std::min(end_block, memory_.size() / kBlockBytes);
    while (first_block < whole_end &&
           pool->Keep(memory_.Share(memory_.data() + first_block * kBlockBytes, kBlockBytes))) {
      ++first_block;
    }
  }
  ApplyToBlocks(DiscardPages, first_block, end_block - first_block);
}

// Drops one user from each block, and recycles each run of blocks that have none left.
void Arena::Release(std::size_t first_block, std::size_t end_block) {
  std::size_t unused_from = first_block;
  for (std::size_t block = first_block; block < end_block; ++block) {
    if (--users_[block] == 0) continue;
    Recycle(unused_from, block);
    unused_from = block + 1;
  }
  Recycle(unused_from, end_block);
}

}  // namespace loadcombine
