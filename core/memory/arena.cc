#include "core/memory/arena.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>

#include "core/status.h"
#include "core/stopwatch.h"
#include "loadcombine/core/cpu_context.h"

namespace loadcombine {
namespace {

constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older headers lack.

constinit ReloadHistory process_history;

// A stream has an arena for each record. One this small is not worth a page of padding.
constexpr std::size_t kMinPagedBytes = 256 << 10;

// Aligned by hand, since glibc's memalign does not reuse a block of the size that it just freed.
absl::StatusOr<Buffer> PagesFromHeap(std::size_t bytes) {
  const auto page = static_cast<std::size_t>(getpagesize());
  void* memory = std::malloc(bytes + page);
  if (memory == nullptr) return SystemError(ENOMEM, Cat("cannot allocate ", bytes, " bytes"));
  return Buffer(static_cast<std::byte*>(memory) + -reinterpret_cast<std::uintptr_t>(memory) % page,
                bytes, [memory](void*) { std::free(memory); });
}

}  // namespace

Arena::Arena(Buffer memory, std::size_t blocks, ReloadHistory* history)
    : memory_(std::move(memory)),
      users_(blocks),
      history_(history),
      policy_(history != nullptr ? history->Allocating(std::chrono::steady_clock::now()) : 0) {}

Arena::~Arena() {
  if (history_ != nullptr) history_->Freed(users_.size(), std::chrono::steady_clock::now());
}

absl::StatusOr<std::shared_ptr<Arena>> Arena::Create(std::size_t bytes, bool use_reload_history) {
  if (bytes < kMinMappedBytes) {
    LC_ASSIGN_OR_RETURN(
        Buffer memory, bytes < kMinPagedBytes ? CPUContext::Allocate(bytes) : PagesFromHeap(bytes));
    return std::shared_ptr<Arena>(new Arena(std::move(memory), 0, nullptr));
  }
  LC_ASSIGN_OR_RETURN(Buffer memory, MapHugePages(bytes));
  return std::shared_ptr<Arena>(new Arena(std::move(memory), (bytes - 1) / kBlockBytes + 1,
                                          use_reload_history ? &process_history : nullptr));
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
  if (users_.empty()) {
    // Populating pages that the heap had warm is not free.
    unsigned char state = 0;
    const bool is_warm = mincore(memory_.data() + offset, 1, &state) == 0 && (state & 1) != 0;
    return is_warm ? absl::OkStatus() : Populate(offset, end - offset);
  }
  for (; offset < end; offset += kBlockBytes) {
    const std::size_t block = offset / kBlockBytes;
    Stopwatch stopwatch;
    LC_RETURN_IF_ERROR(Populate(offset, std::min(kBlockBytes, end - offset)));
    Advise(block + 1, policy_.SmallBlocksAfter(block, stopwatch.Lap()), MADV_NOHUGEPAGE);
  }
  return absl::OkStatus();
}

absl::Status Arena::Populate(std::size_t offset, std::size_t bytes) {
  if (madvise(memory_.data() + offset, bytes, kPopulateWrite) == 0) return absl::OkStatus();
  if (errno == ENOMEM) return SystemError(errno, "cannot get pages for the tensors");
  // Before Linux 5.14 that is EINVAL. The first touch still shows what a huge page costs.
  *static_cast<volatile std::byte*>(memory_.data() + offset) = std::byte{0};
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
