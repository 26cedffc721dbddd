#include "core/arena.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <chrono>

#include "core/status.h"
#include "loadcombine/core/cpu_context.h"

namespace loadcombine {
namespace {

constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older headers lack.

constinit ReloadHistory history;

}  // namespace

Arena::Arena(Buffer memory, std::size_t blocks)
    : memory_(std::move(memory)),
      users_(blocks),
      policy_(blocks > 0 ? history.Allocating(std::chrono::steady_clock::now()) : 0) {}

Arena::~Arena() {
  if (!users_.empty()) history.Freed(users_.size(), std::chrono::steady_clock::now());
}

absl::StatusOr<std::shared_ptr<Arena>> Arena::Create(std::size_t bytes) {
  // Less than a block gains nothing from a mapping, and the heap often has warm pages to give.
  if (bytes < kBlockBytes) {
    LC_ASSIGN_OR_RETURN(Buffer memory, CPUContext::Allocate(bytes));
    return std::shared_ptr<Arena>(new Arena(std::move(memory), 0));
  }
  LC_ASSIGN_OR_RETURN(Buffer memory, MapHugePages(bytes));
  return std::shared_ptr<Arena>(new Arena(std::move(memory), (bytes - 1) / kBlockBytes + 1));
}

Buffer Arena::Take(std::size_t offset, std::size_t bytes) {
  const std::size_t first = offset / kBlockBytes;
  const std::size_t end = std::min((offset + bytes - 1) / kBlockBytes + 1, users_.size());
  for (std::size_t block = first; block < end; ++block) ++users_[block];
  return {memory_.data() + offset, bytes,
          [arena = shared_from_this(), first, end](void*) { arena->Release(first, end); }};
}

absl::Status Arena::Prepare(std::size_t block) {
  if (users_.empty()) return absl::OkStatus();
  const std::size_t offset = block * kBlockBytes;
  const std::size_t bytes = std::min(kBlockBytes, memory_.size() - offset);
  const auto start = std::chrono::steady_clock::now();
  // Before Linux 5.14 this is EINVAL. The first touch still shows what a huge page costs.
  if (madvise(memory_.data() + offset, bytes, kPopulateWrite) != 0) {
    if (errno == ENOMEM) return SystemError(errno, "cannot get pages for the tensors");
    *static_cast<volatile std::byte*>(memory_.data() + offset) = std::byte{0};
  }
  const std::size_t small =
      policy_.SmallBlocksAfter(block, std::chrono::steady_clock::now() - start);
  Advise(block + 1, small, MADV_NOHUGEPAGE);
  return absl::OkStatus();
}

// Advice is a hint: a kernel that refuses it costs speed or memory, never a byte.
void Arena::Advise(std::size_t first_block, std::size_t blocks, int advice) {
  const std::size_t offset = first_block * kBlockBytes;
  if (blocks == 0 || offset >= memory_.size()) return;
  madvise(memory_.data() + offset, std::min(blocks * kBlockBytes, memory_.size() - offset), advice);
}

void Arena::Release(std::size_t first_block, std::size_t end_block) {
  std::size_t unused_from = first_block;
  for (std::size_t block = first_block; block < end_block; ++block) {
    if (--users_[block] == 0) continue;
    Advise(unused_from, block - unused_from, MADV_DONTNEED);
    unused_from = block + 1;
  }
  Advise(unused_from, end_block - unused_from, MADV_DONTNEED);
}

}  // namespace loadcombine
