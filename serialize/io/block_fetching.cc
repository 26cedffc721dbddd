// The part of BlockCache that makes requests and waits for them.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>
#include <utility>

#include "core/interruption.h"
#include "core/status.h"
#include "core/stopwatch.h"
#include "serialize/io/block_cache.h"

namespace loadcombine {
namespace {

using BlockState = CachedBlock::State;

// Runs `work` without the lock. An exception becomes its result.
template <typename Work>
auto Unlocked(BlockCache::Lock& lock, Work work) {
  struct Relock {
    ~Relock() { held.lock(); }
    BlockCache::Lock& held;
  };
  lock.unlock();
  const Relock relock{lock};
  return WithoutExceptions(work);
}

// A read that was served from this machine's memory says nothing of the link. A fast one came from
// the page cache. A file's start comes with the answer that opens it: see _remote/tree.py.
bool HasCrossedLink(Interval read, std::chrono::nanoseconds time) {
  constexpr std::chrono::microseconds kMinRequestTime{100};
  constexpr std::uint64_t kMaxHeadBytes = 64 << 10;
  return read.end > kMaxHeadBytes &&
         time > kMinRequestTime + std::chrono::nanoseconds(read.size() / 2);
}

// How many more requests may start in the background.
std::size_t FreeSlotsOf(NetworkLink& link) {
  while (!link.queue.empty() &&
         (link.queue.front()->is_dropped || link.queue.front()->state != BlockState::kQueued)) {
    link.queue.pop_front();
  }
  if (link.queue.empty()) return 0;
  const CachedBlock& next = *link.queue.front();
  const bool is_small =
      next.policy.is_header && next.span.size() <= LinkEstimate::kMaxSmallRequestBytes;
  const std::size_t depth = std::min(
      is_small ? LinkEstimate::kMaxSmallDepth : link.estimate.depth(), next.policy.max_in_flight);
  return std::min(depth - std::min(depth, link.in_flight + link.waiting), link.queue.size());
}

}  // namespace

void BlockCache::StartThreads(NetworkLink& link) {
  try {
    for (; link.starting_threads < FreeSlotsOf(link); ++link.starting_threads)
      std::thread([this, &link] { Serve(link); }).detach();
  } catch (const std::exception&) {
    // A reader fetches any block that no thread has taken.
  }
}

void BlockCache::Serve(NetworkLink& link) {
  Lock lock = Acquire();
  --link.starting_threads;
  while (FreeSlotsOf(link) > 0) {
    const std::shared_ptr<CachedBlock> block = std::move(link.queue.front());
    link.queue.pop_front();
    std::shared_ptr<CachedFile> file = block->file->shared_from_this();
    const auto is_unwanted = [&] { return block->is_dropped.load(); };
    {
      const InterruptionScope scope(is_unwanted, std::chrono::milliseconds(1));
      ++file->background_reads;
      Fetch(lock, *file, *block);
      --file->background_reads;
    }

    // This may be the last reference to the source.
    ++link.starting_threads;
    StartThreads(link);
    lock.unlock();
    file = nullptr;
    lock.lock();
    --link.starting_threads;
  }
}

// A block that fails is dropped, so only those who wait for it now learn of that.
void BlockCache::Fetch(Lock& lock, CachedFile& file, CachedBlock& block) {
  block.state = BlockState::kFetching;
  Buffer buffer;
  const absl::StatusOr<std::size_t> got = WithoutExceptions([&]() -> absl::StatusOr<std::size_t> {
    LC_ASSIGN_OR_RETURN(buffer, TakeBuffer(block.span.size()));
    return Request(lock, file, block.span.begin, {buffer.data(), block.span.size()});
  });

  if (got.ok() && *got == block.span.size()) {
    block.state = BlockState::kReady;
    block.arrival = file.clock;
    if (block.pins > 0) block.bytes = std::move(buffer);
    if (block.policy.is_early && file.on_early_block) {
      WithoutExceptions([&] {
        file.on_early_block(block.span.size());
        return absl::OkStatus();
      }).IgnoreError();  // It is only a guess.
    }
  } else {
    block.state = BlockState::kFailed;
    const bool is_of_source = buffer.data() != nullptr && !absl::IsCancelled(got.status());
    if (block.policy.is_needed && is_of_source) block.failure = got.status();
    Drop(block);
    EndRetention(block);
  }
  has_request_ended_.notify_all();
}

absl::StatusOr<std::size_t> BlockCache::Request(Lock& lock, CachedFile& file, std::uint64_t offset,
                                                std::span<std::byte> out) {
  NetworkLink& link = *file.link;
  ++link.in_flight;
  ++file.in_flight;
  std::chrono::nanoseconds time{};
  absl::StatusOr<std::size_t> got = Unlocked(lock, [&] {
    Stopwatch stopwatch;
    absl::StatusOr<std::size_t> result = file.source->Read(offset, out);
    time = stopwatch.Lap();
    return result;
  });

  if (got.ok() && HasCrossedLink({offset, offset + *got}, time))
    link.estimate.AddRequest(*got, time, link.in_flight);
  --link.in_flight;
  --file.in_flight;
  ++file.clock;
  return got;
}

// Only the waiting thread can learn of its own interruption, so it polls.
absl::Status BlockCache::Wait(Lock& lock) {
  has_request_ended_.wait_for(lock, std::chrono::milliseconds(5));
  return Unlocked(lock, CheckInterruption);
}

void BlockCache::AwaitBackgroundReads(Lock& lock, const CachedFile& file) {
  has_request_ended_.wait(lock, [&] { return file.background_reads == 0; });
}

// While this waits for one block, other readers may move the window past the next. So it pins them
// all first.
absl::StatusOr<std::size_t> BlockCache::Read(Lock& lock, CachedFile& file, std::uint64_t offset,
                                             std::span<std::byte> out) {
  Pins pins;
  absl::StatusOr<std::size_t> got = WithoutExceptions([&] {
    for (auto next = file.payload_blocks.upper_bound(offset);
         next != file.payload_blocks.end() && next->second->span.begin < offset + out.size();
         ++next) {
      ++pins.emplace_back(next->second)->pins;
    }
    return ReadPinned(lock, file, offset, out);
  });
  Unpin(pins);
  return got;
}

absl::StatusOr<std::size_t> BlockCache::ReadPinned(Lock& lock, CachedFile& file,
                                                   std::uint64_t offset, std::span<std::byte> out) {
  std::size_t done = 0;
  while (done < out.size()) {
    const std::uint64_t at = offset + done;
    std::span<std::byte> rest = out.subspan(done);

    if (const std::shared_ptr<CachedBlock> block = file.BlockAt(at)) {
      ++block->pins;
      const absl::StatusOr<std::size_t> copied =
          WithoutExceptions([&] { return CopyFrom(lock, file, *block, at, rest); });
      Unpin(*block);
      LC_RETURN_IF_ERROR(copied.status());
      done += *copied;
      if (*copied > 0) continue;
    } else if (const auto next = file.payload_blocks.upper_bound(at);
               next != file.payload_blocks.end()) {
      rest = rest.first(std::min<std::uint64_t>(rest.size(), next->second->span.begin - at));
    }

    LC_ASSIGN_OR_RETURN(const std::size_t got, ReadInPlace(lock, file, at, rest));
    done += got;
    if (got < rest.size()) break;
  }
  return done;
}

// The block is pinned. Gives 0 if the caller should ask the source itself.
absl::StatusOr<std::size_t> BlockCache::CopyFrom(Lock& lock, CachedFile& file, CachedBlock& block,
                                                 std::uint64_t offset, std::span<std::byte> out) {
  // A reader does not wait for a free slot, since guesses may hold them all.
  if (block.state == BlockState::kQueued) {
    Fetch(lock, file, block);
    StartThreads(*file.link);
  }
  while (block.state == BlockState::kFetching) LC_RETURN_IF_ERROR(Wait(lock));
  if (block.state == BlockState::kFailed) {
    file.newest_served = ++file.clock;  // The cause may be a change to the file.
    LC_RETURN_IF_ERROR(block.failure);
    return 0;
  }

  file.newest_served = std::max(file.newest_served, block.arrival);
  const std::size_t count = std::min<std::uint64_t>(out.size(), block.span.end - offset);
  return Unlocked(lock, [&]() -> absl::StatusOr<std::size_t> {
    LC_RETURN_IF_ERROR(CheckInterruption());
    std::memcpy(out.data(), block.bytes.data() + (offset - block.span.begin), count);
    return count;
  });
}

// Large requests keep to the link's depth, however many threads make them. But each file may have a
// few, since those of another may never end, as on a mount that hangs.
absl::StatusOr<std::size_t> BlockCache::ReadInPlace(Lock& lock, CachedFile& file,
                                                    std::uint64_t offset,
                                                    std::span<std::byte> out) {
  NetworkLink& link = *file.link;
  absl::StatusOr<std::size_t> got = 0;
  if (out.size() >= LinkEstimate::kMinRequestBytes / 2) {
    constexpr std::size_t kMinDepthOfFile = 8;
    ++link.waiting;
    while (got.ok() && link.in_flight >= link.estimate.depth() &&
           file.in_flight >= kMinDepthOfFile) {
      if (absl::Status status = Wait(lock); !status.ok()) got = std::move(status);
    }
    --link.waiting;
  }

  if (got.ok()) got = Request(lock, file, offset, out);
  file.newest_served = ++file.clock;
  has_request_ended_.notify_all();
  StartThreads(link);
  return got;
}

}  // namespace loadcombine
