// The blocks that are fetched ahead of the reads of slow sources, and the threads that fetch them.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "loadcombine/serialize/byte_source.h"
#include "serialize/io/interval.h"
#include "serialize/io/link_estimate.h"

namespace loadcombine {

// One server, or all of the machine's mounts.
struct NetworkLink {
  LinkEstimate estimate;
  std::size_t in_flight = 0;
  std::size_t waiting = 0;  // Readers that want to make a large request. They go first.
  std::size_t starting_threads = 0;
  std::deque<std::shared_ptr<struct CachedBlock>> queue;
};

// How to fetch what is missing of an interval.
struct FetchPolicy {
  std::size_t request_bytes = LinkEstimate::kMinRequestBytes;
  std::size_t max_in_flight = LinkEstimate::kMaxSmallDepth;  // With 0, readers fetch the blocks.
  bool is_header = false;
  bool is_needed = false;  // Its failure is its reader's. Otherwise the reader tries for itself.
  bool is_early = false;   // Its arrival calls CachedFile::on_early_block.
};

// One request's bytes.
struct CachedBlock {
  enum class State : std::uint8_t { kQueued, kFetching, kReady, kFailed };

  struct CachedFile* file = nullptr;  // Not to be used once it is dropped.
  Interval span;
  FetchPolicy policy;
  State state = State::kQueued;
  std::atomic<bool> is_dropped = false;  // It is no longer among its file's blocks.
  std::size_t pins = 0;
  Buffer bytes;
  absl::Status failure;
  std::uint64_t arrival = 0;  // By its file's clock.
  std::optional<std::list<std::shared_ptr<CachedBlock>>::iterator> retained;
};

struct CachedFile : std::enable_shared_from_this<CachedFile> {
  using Blocks = std::map<std::uint64_t, std::shared_ptr<CachedBlock>>;  // Disjoint, by their ends.

  // Null if the byte is neither there nor on its way.
  std::shared_ptr<CachedBlock> BlockAt(std::uint64_t offset) const;
  bool HasPayloadBlockIn(Interval span) const;
  bool HasUnfinishedBlock() const;

  std::shared_ptr<ByteSource> source;
  std::uint64_t size = 0;
  NetworkLink* link = nullptr;

  // They are apart so that a request for payload can run through the headers that lie in it.
  Blocks header_blocks;
  Blocks payload_blocks;

  // Called under the cache's lock with the block's size, if it is set.
  std::function<void(std::uint64_t bytes)> on_early_block;

  std::size_t in_flight = 0;         // Its share of the link's.
  std::size_t background_reads = 0;  // Under way.
  std::uint64_t clock = 0;           // Counts the requests that have ended.
  std::uint64_t newest_served = 0;   // The latest arrival of any byte that a reader has seen.
};

// A block stays for as long as it is pinned: by a window, by a reader, or by being among the latest
// that were retained. One that loses its last pin is dropped, and its request is interrupted.
//
// The threads are detached, and end as soon as nothing is queued. They own what they use, so nobody
// has to wait for them. Each process has a cache of its own: a forked child leaves its parent's
// alone, and so needs neither its lock nor its threads.
//
// One lock guards the cache, its files and their blocks, and all calls but the first two need it.
// No source is called or destroyed under it, since that may take Python's lock.
class BlockCache {
 public:
  using Lock = std::unique_lock<std::mutex>;
  using Pins = std::vector<std::shared_ptr<CachedBlock>>;

  static constexpr std::uint64_t kMaxRetainedBytes = 96 << 20;

  static BlockCache& OfThisProcess();
  Lock Acquire() { return Lock(mutex_); }

  NetworkLink& LinkTo(const std::string& source_name);

  // Adds the blocks that cover `span` to `pins`, and queues those that are missing. The caller
  // unpins them, even if this throws.
  void Pin(CachedFile& file, Interval span, const FetchPolicy& policy, Pins& pins);
  void Unpin(Pins& pins);
  void Unpin(CachedBlock& block);

  // Like Pin, for blocks that nobody will unpin. They make way for later ones, the oldest first.
  void Retain(CachedFile& file, Interval span, const FetchPolicy& policy);

  // Drop all of the file's blocks, or those that have not arrived.
  void Clear(CachedFile& file);
  void DropUnfinished(CachedFile& file);
  void AwaitBackgroundReads(Lock& lock, const CachedFile& file);

  // As ByteSource::Read, within the file's size. What no block has is read straight into `out`.
  absl::StatusOr<std::size_t> Read(Lock& lock, CachedFile& file, std::uint64_t offset,
                                   std::span<std::byte> out);

  // The buffers of dropped blocks are recycled while any window is open.
  void AddWindow() { ++windows_; }
  void RemoveWindow();

 private:
  explicit BlockCache(std::int64_t process);

  void Drop(CachedBlock& block);
  void EndRetention(CachedBlock& block);
  absl::StatusOr<Buffer> TakeBuffer(std::size_t bytes);

  void StartThreads(NetworkLink& link);
  void Serve(NetworkLink& link);
  void Fetch(Lock& lock, CachedFile& file, CachedBlock& block);
  absl::StatusOr<std::size_t> Request(Lock& lock, CachedFile& file, std::uint64_t offset,
                                      std::span<std::byte> out);

  absl::Status Wait(Lock& lock);
  absl::StatusOr<std::size_t> ReadPinned(Lock& lock, CachedFile& file, std::uint64_t offset,
                                         std::span<std::byte> out);
  absl::StatusOr<std::size_t> CopyFrom(Lock& lock, CachedFile& file, CachedBlock& block,
                                       std::uint64_t offset, std::span<std::byte> out);
  absl::StatusOr<std::size_t> ReadInPlace(Lock& lock, CachedFile& file, std::uint64_t offset,
                                          std::span<std::byte> out);

  const std::int64_t process_;
  std::mutex mutex_;
  std::condition_variable has_request_ended_;
  std::map<std::string, NetworkLink> links_;

  std::list<std::shared_ptr<CachedBlock>> retained_;  // The oldest first.
  std::uint64_t retained_bytes_ = 0;
  std::vector<Buffer> spare_buffers_;  // Its capacity is fixed, so that dropping cannot fail.
  std::size_t windows_ = 0;
};

}  // namespace loadcombine
