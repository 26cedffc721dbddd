// A slow source's state in this process, and the choice of what to fetch when it is read.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/platform/fork_safe_mutex.h"
#include "serialize/io/access_pattern.h"
#include "serialize/io/block_cache.h"
#include "serialize/io/read_ahead.h"

namespace loadcombine {

// Thread-safe.
class SlowFile {
 public:
  // With `awaits_reads`, `source` may borrow what dies after a load, so its reads must end first.
  SlowFile(const std::shared_ptr<ByteSource>& source, bool awaits_reads);
  SlowFile(const SlowFile&) = delete;
  SlowFile& operator=(const SlowFile&) = delete;
  ~SlowFile();

  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out);
  absl::Status CheckUnchanged();

  // False while a mount's file seems to be in the page cache. It is then read as a local one.
  bool IsCold();

  // A file that is being fetched early keeps the budget that it has.
  void SetBudget(PrefetchBudget budget);

  // Starts to fetch up to `bytes` from the start of a remote file, out of its budget, so that the
  // link is busy while the headers and side files are read. Returns how many it starts on. Each
  // block that arrives is followed by another, until a load begins or the budget is spent.
  std::uint64_t StartEarly(std::uint64_t bytes);

  // These three need the cache's lock.
  void AddWindow(ReadWindow& window);
  void RemoveWindow(BlockCache::Lock& lock, ReadWindow& window);

  // Gives up those of `pins` that were kept from opening, so that each is freed once it is read.
  // Returns their size.
  std::uint64_t HandOver(std::span<const std::shared_ptr<CachedBlock>> pins);

  BlockCache& cache() const { return cache_; }
  CachedFile& blocks() const { return *blocks_; }

 private:
  absl::StatusOr<std::size_t> ReadWarm(std::uint64_t offset, std::span<std::byte> out);
  void FetchAround(Interval read);
  void Speculate(Interval read, bool is_miss);
  std::size_t RequestBytesToKeep(std::uint64_t bytes) const;
  void KeepUpTo(std::uint64_t end, std::size_t request_bytes);
  void ReleaseKept();

  bool IsCoveredByCheck(std::uint64_t clock) const;
  std::vector<std::shared_ptr<SlowFile>> FilesToCheckWith() const;
  absl::Status CheckBlocksUpTo(const std::uint64_t& clock);

  BlockCache& cache_;
  const std::shared_ptr<CachedFile> blocks_;
  const bool awaits_reads_;
  const bool is_only_read_;  // No mapping or direct read can get past Read.
  std::atomic<bool> is_cold_;

  // The cache's lock guards these.
  std::vector<ReadWindow*> windows_;
  AccessPattern pattern_;
  PrefetchBudget budget_;  // Null once it has been used, or a load has begun.
  CachedFile::Blocks kept_;
  std::uint64_t kept_bytes_ = 0;

  // The last check that passed. The cache's lock guards it too.
  struct Check {
    std::uint64_t clock;
    std::chrono::steady_clock::time_point time;
  };
  std::optional<Check> check_;

  // Held for the request. It is not a std::mutex, since the thread that waits may be the only one
  // that can learn of an interruption, and the holder its worker.
  ForkSafeMutex check_mutex_;
};

}  // namespace loadcombine
