#include "core/cuda/pinned_pool.h"

#include <algorithm>

#include "core/platform/platform.h"
#include "core/status.h"
#include "loadcombine/core/cpu_context.h"
#include "loadcombine/core/cuda_context.h"

namespace loadcombine::cuda {
namespace {

// Below this, the driver's own staging of pageable memory costs less than pinning.
constexpr std::size_t kMinPinnedBytes = 1 << 20;

// Preferred, since the driver then locks one huge page instead of 512 small ones.
absl::StatusOr<Buffer> RegisterHugePages(const Gpu& gpu, std::size_t bytes) {
  LC_ASSIGN_OR_RETURN(const Buffer pages, MapHugePages(bytes));
  // After a fork, a write would otherwise go to a copy, while the GPU still reads the old page.
  LC_RETURN_IF_ERROR(ExcludeFromForks({pages.data(), bytes}));
  LC_RETURN_IF_ERROR(gpu.Run("cannot pin memory", [&](const Driver& driver) {
    return driver.cuMemHostRegister(pages.data(), bytes, CU_MEMHOSTREGISTER_PORTABLE);
  }));
  return Buffer(pages.data(), bytes, [gpu, pages](void* data) {
    gpu.Release([&](const Driver& driver) { return driver.cuMemHostUnregister(data); });
  });
}

absl::StatusOr<Buffer> AllocateFromDriver(const Gpu& gpu, std::size_t bytes) {
  void* memory = nullptr;
  LC_RETURN_IF_ERROR(gpu.Run("cannot pin memory", [&](const Driver& driver) {
    return driver.cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_PORTABLE);
  }));
  return Buffer(memory, bytes, [gpu](void* data) {
    gpu.Release([&](const Driver& driver) { return driver.cuMemFreeHost(data); });
  });
}

}  // namespace

PinnedPool& PinnedPool::Global() {
  static auto* const pool = new PinnedPool;
  return *pool;
}

absl::StatusOr<Buffer> PinnedPool::Take(const Gpu& gpu, std::size_t bytes) {
  if (ProcessId() != process_) return CPUContext::Allocate(bytes);
  Blocks lent = TakeIdle(bytes);
  if (lent.empty() && bytes >= kMinPinnedBytes) {
    lent = PinNew(gpu, (bytes + kHugePageBytes - 1) / kHugePageBytes * kHugePageBytes);
  }
  if (lent.empty()) return CPUContext::Allocate(bytes);

  std::byte* data = lent.front().data();
  return Buffer(data, bytes, [this, block = std::move(lent)](void*) mutable {
    const std::lock_guard lock(mutex_);
    idle_.splice(idle_.begin(), block);
  });
}

PinnedPool::Blocks PinnedPool::TakeIdle(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(idle_.begin(), idle_.end(),
                                  [&](const Buffer& block) { return block.size() >= bytes; });
  Blocks taken;
  if (found != idle_.end()) taken.splice(taken.end(), idle_, found);
  return taken;
}

// The lock is not held while pinning, so readers pin their first slots in parallel.
PinnedPool::Blocks PinnedPool::PinNew(const Gpu& gpu, std::size_t bytes) {
  {
    const std::lock_guard lock(mutex_);
    if (pinned_bytes_ + bytes > CUDAContext::kMostPinnedBytes) return {};
    pinned_bytes_ += bytes;
  }

  absl::StatusOr<Blocks> pinned = WithoutExceptions([&]() -> absl::StatusOr<Blocks> {
    absl::StatusOr<Buffer> block = RegisterHugePages(gpu, bytes);
    if (!block.ok()) block = AllocateFromDriver(gpu, bytes);
    LC_RETURN_IF_ERROR(block.status());
    return Blocks{*block};
  });
  if (pinned.ok()) return *std::move(pinned);

  const std::lock_guard lock(mutex_);
  pinned_bytes_ -= bytes;
  return {};
}

std::size_t PinnedPool::pinned_bytes() const {
  const std::lock_guard lock(mutex_);
  return pinned_bytes_;
}

void PinnedPool::ReleaseIdle() {
  if (ProcessId() != process_) return;
  const std::lock_guard lock(mutex_);
  for (const Buffer& block : idle_) pinned_bytes_ -= block.size();
  idle_.clear();
}

}  // namespace loadcombine::cuda
