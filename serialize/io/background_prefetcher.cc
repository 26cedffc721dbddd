#include "serialize/io/background_prefetcher.h"

#include <algorithm>
#include <array>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "core/once.h"
#include "core/platform/fork_safe_mutex.h"
#include "core/platform/platform.h"
#include "serialize/io/prefetcher.h"
#include "serialize/io/read_ahead.h"

namespace loadcombine {

struct PrefetchedFile {
  Prefetcher prefetcher;
  std::size_t max_threads;
  std::uint64_t stripe_pages;
  std::vector<bool> is_taken;  // For each huge page of the source.
};

namespace {

// A few page faults read a shorter range for less than a huge page costs.
constexpr std::uint64_t kMinPrefetchBytes = kHugePageBytes / 4;

// As for a load: see PrefetchThreads. On a network mount each page gets a thread, since those wait.
constexpr std::size_t kThreadsForDisk = 4;
constexpr std::uint64_t kPagesInStripe = 4;

// Huge pages of a file, from `begin` up to `end`.
struct PrefetchJob {
  std::shared_ptr<PrefetchedFile> file;
  std::weak_ptr<const void> user;
  std::uint64_t begin;
  std::uint64_t end;
};

class PrefetchQueue {
 public:
  // Sets `file` to `job.file`, unless it has one already, which the job then takes.
  void Add(PrefetchJob job, std::shared_ptr<PrefetchedFile>& file) {
    const std::lock_guard lock(mutex_);
    if (file == nullptr) file = job.file;
    job.file = file;

    // A forked child inherits the queue, but none of its threads.
    if (std::exchange(state_.process, ProcessId()) != ProcessId()) {
      state_.jobs.clear();
      state_.threads = 0;
    }
    if (state_.threads == 0) state_.room = AvailableMemory().value_or(UINT64_MAX);

    const std::uint64_t stripes =
        (job.end - job.begin + file->stripe_pages - 1) / file->stripe_pages;
    const auto wanted = std::min<std::uint64_t>(state_.threads + stripes, file->max_threads);
    state_.jobs.push_back(std::move(job));
    for (; state_.threads < wanted; ++state_.threads) std::thread([this] { Serve(); }).detach();
  }

  std::shared_ptr<PrefetchedFile> Get(const std::shared_ptr<PrefetchedFile>& file) {
    const std::lock_guard lock(mutex_);
    return file;
  }

 private:
  struct State {
    std::deque<PrefetchJob> jobs;
    std::int64_t process = 0;
    std::size_t threads = 0;
    std::uint64_t room = 0;  // How many more bytes may be read before the queue is next empty.
  };

  void Serve() {
    while (const std::optional<PrefetchJob> stripe = TakeStripe()) {
      for (std::uint64_t page = stripe->begin; page < stripe->end; ++page)
        stripe->file->prefetcher.Fetch(page * kHugePageBytes, 1).IgnoreError();
    }
  }

  // The next few pages in a row that no thread has taken. If there are none, this thread must end.
  std::optional<PrefetchJob> TakeStripe() {
    const std::lock_guard lock(mutex_);
    for (; !state_.jobs.empty(); state_.jobs.pop_front()) {
      PrefetchJob& job = state_.jobs.front();
      if (job.user.expired() || state_.room < kPagesInStripe * kHugePageBytes) continue;
      std::vector<bool>& is_taken = job.file->is_taken;
      while (job.begin < job.end && is_taken[job.begin]) ++job.begin;

      const std::uint64_t first = job.begin;
      const std::uint64_t limit = std::min(job.end, first + job.file->stripe_pages);
      while (job.begin < limit && !is_taken[job.begin]) is_taken[job.begin++] = true;
      if (job.begin == first) continue;
      state_.room -= (job.begin - first) * kHugePageBytes;
      return PrefetchJob{job.file, job.user, first, job.begin};
    }
    --state_.threads;
    return std::nullopt;
  }

  State state_;
  ForkSafeMutex mutex_{&state_};
};

bool SeemsCached(const FileRegion& region, std::uint64_t offset, std::uint64_t bytes) {
  const std::uint64_t first = region.start + offset;
  const std::array samples = {first + bytes / 8, first + bytes / 2, first + bytes - bytes / 8};
  return CountUncached(region.descriptor, samples) == 0;
}

std::shared_ptr<PrefetchedFile> PrefetchedFileOf(const ByteSource& source) {
  std::optional<Prefetcher> prefetcher = Prefetcher::For(source);
  if (!prefetcher) return nullptr;
  return std::make_shared<PrefetchedFile>(PrefetchedFile{
      *std::move(prefetcher), source.reads_ahead() ? kMaxWaitingThreads : kThreadsForDisk,
      source.reads_ahead() ? 1 : kPagesInStripe,
      std::vector<bool>(source.size().value_or(0) / kHugePageBytes + 1)});
}

}  // namespace

BackgroundPrefetcher::BackgroundPrefetcher(std::shared_ptr<ByteSource> source)
    : source_(std::move(source)) {}

bool BackgroundPrefetcher::Request(std::uint64_t offset, std::uint64_t bytes,
                                   std::weak_ptr<const void> user) {
  const std::uint64_t size = source_->size().value_or(0);
  bytes = std::min(bytes, size - std::min(offset, size));
  const std::optional<FileRegion> region = source_->file_region();
  if (bytes < kMinPrefetchBytes || !region || SeemsCached(*region, offset, bytes)) return false;

  try {
    PrefetchQueue& queue = Once([] { return PrefetchQueue(); });
    std::shared_ptr<PrefetchedFile> file = queue.Get(file_);
    if (file == nullptr) file = PrefetchedFileOf(*source_);
    if (file == nullptr) return false;
    const std::uint64_t end = (offset + bytes - 1) / kHugePageBytes + 1;
    queue.Add({std::move(file), std::move(user), offset / kHugePageBytes, end}, file_);
    return true;
  } catch (const std::exception&) {
    return false;  // There is no memory or no thread for it, and page faults do the work.
  }
}

}  // namespace loadcombine
