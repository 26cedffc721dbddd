// The process's pinned staging memory.
#pragma once

#include <cstdint>
#include <list>
#include <mutex>

#include "core/cuda/gpu.h"
#include "core/platform/platform.h"

namespace loadcombine::cuda {

// Pinning takes about as long as sending the same bytes thirty times, so a block is pinned only
// when it is first needed and then kept. Blocks serve every device. Thread-safe.
class PinnedPool {
 public:
  // Never destroyed, since the driver may be gone by then.
  static PinnedPool& Global();

  // Lends at least `bytes`, until the buffer is dropped. The memory is pageable if the request is
  // small and no block is idle, if the pool is at its limit, or if pinning fails.
  absl::StatusOr<Buffer> Take(const Gpu& gpu, std::size_t bytes);

  std::size_t pinned_bytes() const;
  void ReleaseIdle();

 private:
  // Lists, so that returning a block allocates nothing and cannot fail.
  using Blocks = std::list<Buffer>;

  Blocks TakeIdle(std::size_t bytes);
  Blocks PinNew(const Gpu& gpu, std::size_t bytes);

  const std::int64_t process_ = ProcessId();  // A forked child does not have the blocks.
  mutable std::mutex mutex_;
  Blocks idle_;
  std::size_t pinned_bytes_ = 0;  // Idle, lent, or being pinned.
};

}  // namespace loadcombine::cuda
