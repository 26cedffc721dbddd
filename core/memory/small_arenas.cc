#include "core/memory/small_arenas.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <mutex>

#include "core/once.h"
#include "core/platform/fork_safe_mutex.h"
#include "core/platform/platform.h"
#include "core/status.h"

namespace loadcombine {
namespace {

constexpr std::size_t kHeapBudgetBytes = std::size_t{16} << 20;
constexpr std::size_t kSlabBytes = std::size_t{2} << 20;

constinit std::atomic<std::size_t> heap_bytes_held = 0;
// Set from when the budget runs out until all of it is free again. An arena's pages are then
// released with it, unless they are likely to be reused.
constinit std::atomic<bool> has_outgrown_heap = false;

// Freed and not yet asked for again, up to the budget. A process that frees and loads by turns gets
// the heap for this much, however much else it holds. A lost update costs only some page faults.
constinit std::atomic<std::size_t> reusable_bytes = 0;

// False if so much has been freed already that these bytes are unlikely to be reused.
bool KeepForReuse(std::size_t bytes) {
  const std::size_t total = reusable_bytes + bytes;
  reusable_bytes = std::min(total, kHeapBudgetBytes);
  return total <= kHeapBudgetBytes;
}

// Aligned by hand, since glibc's memalign does not reuse a block of the size that it just freed.
absl::StatusOr<Buffer> TakeFromHeap(std::size_t bytes, std::size_t alignment, bool replaces_freed) {
  auto* memory = static_cast<std::byte*>(std::malloc(bytes + alignment));
  if (memory == nullptr) return SystemError(ENOMEM, Cat("cannot allocate ", bytes, " bytes"));

  heap_bytes_held += bytes;
  const std::size_t padding = -reinterpret_cast<std::uintptr_t>(memory) % alignment;
  return Buffer(memory + padding, bytes, [memory, bytes, replaces_freed](void*) {
    const bool stays_warm = KeepForReuse(bytes) && replaces_freed;
    if (has_outgrown_heap && !stays_warm) ReleaseWholePages({memory, bytes});
    std::free(memory);
    if ((heap_bytes_held -= bytes) == 0) has_outgrown_heap = false;
  });
}

// A bump allocator. No range is given out twice.
class Slabs {
 public:
  absl::StatusOr<Buffer> Take(std::size_t bytes, std::size_t alignment) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const Buffer> slab = current_.lock();
    std::size_t start = (used_ + alignment - 1) / alignment * alignment;
    if (slab == nullptr || start + bytes > kSlabBytes) {
      LC_ASSIGN_OR_RETURN(Buffer pages, MapPages(kSlabBytes));
      slab = std::make_shared<const Buffer>(std::move(pages));
      current_ = slab;
      start = 0;
    }

    used_ = start + bytes;
    std::byte* const memory = slab->data() + start;
    return Buffer(memory, bytes, [slab, memory, bytes](void*) {
      KeepForReuse(bytes);
      ReleaseWholePages({memory, bytes});
    });
  }

 private:
  std::weak_ptr<const Buffer> current_;
  std::size_t used_ = 0;
  ForkSafeMutex mutex_{&current_};
};

}  // namespace

absl::StatusOr<Buffer> AllocateSmallArena(std::size_t bytes) {
  const std::size_t alignment = bytes < kMinPagedBytes ? kBufferAlignment : PageBytes();
  const std::size_t reusable = reusable_bytes;
  reusable_bytes = reusable - std::min(reusable, bytes);
  const bool replaces_freed = bytes <= reusable;
  if (heap_bytes_held < kHeapBudgetBytes) return TakeFromHeap(bytes, alignment, replaces_freed);

  has_outgrown_heap = true;
  if (replaces_freed) return TakeFromHeap(bytes, alignment, replaces_freed);
  if (bytes <= kSlabBytes / 2) return Once([] { return Slabs(); }).Take(bytes, alignment);
  LC_ASSIGN_OR_RETURN(const Buffer pages, MapPages(bytes));
  return Buffer(pages.data(), bytes, [pages, bytes](void*) { KeepForReuse(bytes); });
}

}  // namespace loadcombine
