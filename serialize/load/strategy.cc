// Each threshold names the case of scripts/bench that it comes from.
#include "serialize/load/strategy.h"

#include <algorithm>
#include <bit>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "core/memory/arena.h"
#include "core/platform/platform.h"
#include "serialize/format/runs.h"

namespace loadcombine {
namespace {

// Calculated, not measured: beyond this, memory bandwidth is the limit and page faults only
// contend.
constexpr std::size_t kDefaultMaxThreads = 16;

// The ocr cases: a second thread slows 0.5 MB down and speeds 4.7 MB up, if chunks are fine enough.
constexpr std::size_t kMinBytesPerThread = 1 << 20;
constexpr std::size_t kSmallChunkBytes = 512 << 10;

// The ocr-cold cases: up to 11 MB the kernel's read-ahead wins. The cold case: at 438 MB it loses.
// A part of a larger file, such as a stream's batch, has no read-ahead to count on.
constexpr std::uint64_t kMinColdFileBytes = 32 << 20;
constexpr std::uint64_t kMinColdBytes = 2 * kHugePageBytes;

// The cold case: the disk must stay busy while some threads fault pages or move bytes. With
// io_uring a thread has all the tensors of its chunk in flight at once.
constexpr std::size_t kMinColdThreads = 8;
constexpr std::size_t kIoUringChunkBytes = 2 * Arena::kBlockBytes;

std::size_t CpuBoundThreads() { return std::min(UsableCpus(), kDefaultMaxThreads); }

constexpr std::size_t kCacheSamples = 32;

// From the first to the last byte that is wanted of a source.
struct SourceSpan {
  const ByteSource* source;
  std::uint64_t begin;
  std::uint64_t end;
};

// What the page cache holds of the bytes that lie unchanged in files.
struct CacheSample {
  std::size_t points = 0;
  std::size_t uncached = 0;
  std::unordered_set<int> cold_files;  // The descriptors of those with next to nothing cached.
};

// What the choice needs to know about the tensors and their sources.
class SourceSummary {
 public:
  void Add(const Record& record) {
    const std::uint64_t size = LoadedBytes(record);
    if (size == 0) return;
    records_.push_back(&record);
    bytes_ += size;

    const Runs runs(record);
    is_scattered_ |= !runs.is_contiguous();
    const std::uint64_t begin = record.offset + runs.OffsetOf(0);
    const std::uint64_t end = record.offset + runs.OffsetOf(size - 1) + 1;
    if (spans_.empty() || spans_[current_].source != record.source.get()) {
      current_ = span_of_.try_emplace(record.source.get(), spans_.size()).first->second;
      if (current_ == spans_.size()) AddSource({record.source.get(), begin, end});
    }
    SourceSpan& span = spans_[current_];
    span.begin = std::min(span.begin, begin);
    span.end = std::max(span.end, end);
  }

  std::span<const SourceSpan> spans() const { return spans_; }
  std::uint64_t bytes() const { return bytes_; }
  std::uint64_t source_bytes() const { return source_bytes_; }
  bool is_scattered() const { return is_scattered_; }
  bool has_file() const { return has_file_; }
  bool is_ordered() const { return is_ordered_; }
  const ByteSource* slow_source() const { return slow_source_; }  // One of them, or null.

  // Whether reading the spans whole would waste little.
  bool is_dense() const {
    std::uint64_t spanned = 0;
    for (const SourceSpan& span : spans_) spanned += span.end - span.begin;
    return bytes_ >= spanned - spanned / 4;
  }

  // Samples the page cache at kCacheSamples points, spread evenly over the bytes to be loaded.
  CacheSample SampleCache() const {
    const std::uint64_t step = bytes_ / kCacheSamples;
    std::unordered_map<int, std::vector<std::uint64_t>> samples;  // By descriptor.
    std::uint64_t next = step / 2;
    for (const Record* record : records_) {
      const std::uint64_t size = LoadedBytes(*record);
      for (; next < size; next += step) {
        if (const std::optional<FileRegion> region = record->source->file_region()) {
          samples[region->descriptor].push_back(region->start + record->offset +
                                                Runs(*record).OffsetOf(next));
        }
      }
      next -= size;
    }

    CacheSample sample;
    for (const auto& [descriptor, offsets] : samples) {
      const std::size_t uncached = CountUncached(descriptor, offsets);
      sample.points += offsets.size();
      sample.uncached += uncached;
      if (uncached >= offsets.size() - offsets.size() / 16) sample.cold_files.insert(descriptor);
    }
    return sample;
  }

 private:
  void AddSource(const SourceSpan& span) {
    spans_.push_back(span);
    source_bytes_ += span.source->size().value_or(0);
    is_ordered_ |= span.source->ordered_source() != nullptr;
    has_file_ |= span.source->file_region().has_value();
    if (span.source->reads_ahead()) slow_source_ = span.source;
  }

  std::vector<const Record*> records_;
  std::vector<SourceSpan> spans_;
  std::unordered_map<const ByteSource*, std::size_t> span_of_;
  std::size_t current_ = 0;  // The last record's span.
  std::uint64_t bytes_ = 0;
  std::uint64_t source_bytes_ = 0;
  bool is_scattered_ = false;
  bool has_file_ = false;
  bool is_ordered_ = false;
  const ByteSource* slow_source_ = nullptr;
};

enum class Access : std::uint8_t { kBuffered, kPrefetched, kDirect };

struct ReadChoice {
  Access access;
  std::string_view reason;
  std::unordered_set<int> cold_files;
  bool has_room = false;
};

// `new_bytes` is the host memory that the load takes beside the page cache.
ReadChoice ChooseAccess(const SourceSummary& summary, std::uint64_t new_bytes, LoadMode mode) {
  using enum Access;
  if (summary.bytes() == 0) return {kBuffered, "no tensor is copied"};
  if (!summary.has_file()) return {kBuffered, "the source is not one open file"};
  if (mode == LoadMode::kDirect) return {kDirect, "the mode is direct"};

  const auto buffered = [&](Access access, std::string_view reason) {
    if (mode == LoadMode::kAuto) return ReadChoice{access, reason};
    return ReadChoice{access, mode == LoadMode::kCopy ? "the mode is copy" : "the mode is map"};
  };
  // A copy has many reads in flight. A mapping would wait for each page in turn, so it goes on.
  if (summary.slow_source() != nullptr && mode != LoadMode::kMap)
    return buffered(kBuffered, "the file is on a network mount");
  const bool is_small_file = summary.source_bytes() < kMinColdFileBytes && !summary.slow_source();
  if (summary.bytes() < kMinColdBytes || is_small_file)
    return buffered(kBuffered, "the load is small");
  // Other ranks want the bytes in between, and the cache lets all of them share one read.
  if (summary.is_scattered()) return buffered(kBuffered, "the slices are scattered");
  CacheSample sample = summary.SampleCache();
  if (sample.points == 0)
    return buffered(kBuffered, "the tensors are not stored as they are loaded");
  if (sample.uncached <= sample.points / 8) return buffered(kBuffered, "the file is cached");

  const bool has_room = summary.bytes() + new_bytes <= AvailableMemory().value_or(UINT64_MAX);
  if (!has_room && mode == LoadMode::kMap) return buffered(kBuffered, "");
  // A source that is hashed as it is read would not see direct reads, and would read all again.
  if (!has_room && mode == LoadMode::kAuto && !summary.is_ordered() &&
      sample.uncached > sample.points / 2)
    return {kDirect, "the file is not cached, and memory has no room for it"};

  ReadChoice choice = buffered(summary.is_dense() ? kPrefetched : kBuffered,
                               "the file is not cached, and is read into the cache");
  choice.has_room = has_room;
  choice.cold_files = std::move(sample.cold_files);
  return choice;
}

void UseDirectReads(const SourceSummary& summary, const LoadOptions& options, Strategy& strategy) {
  bool is_safe = true;
  for (const SourceSpan& span : summary.spans()) {
    if (auto file = DirectFile::Open(*span.source)) {
      is_safe &= IsSafeForIoUring(file->file.get());
      strategy.direct_files.emplace(span.source, *std::move(file));
    }
  }
  if (strategy.direct_files.empty()) {
    strategy.reason = "direct reads are refused";
    return;
  }

  if (ReadQueue(options.use_io_uring && is_safe).is_asynchronous()) {
    strategy.method = ReadMethod::kDirectByIoUring;
    strategy.chunk_bytes = kIoUringChunkBytes;
    return;
  }
  strategy.method = ReadMethod::kDirectByThreads;
  if (!is_safe) {
    strategy.reason = "io_uring is not used on FUSE, or on a file system that is not known";
  } else {
    strategy.reason = options.mode == LoadMode::kDirect
                          ? "the mode is direct; io_uring is off or not available"
                          : "memory has no room for the file; io_uring is off or not available";
  }
}

// Reading the headers has left small pages all over a cold file, and one of them keeps a huge page
// from its place. So they are dropped, unless more than that would be lost.
void UsePrefetching(const SourceSummary& summary, const std::unordered_set<int>& cold_files,
                    Strategy& strategy) {
  for (const SourceSpan& span : summary.spans()) {
    const std::optional<FileRegion> region = span.source->file_region();
    if (!region || span.end - span.begin < kHugePageBytes) continue;
    std::optional<Prefetcher> prefetcher = Prefetcher::For(*span.source);
    if (!prefetcher) continue;
    const std::uint64_t begin = (region->start + span.begin) / kHugePageBytes * kHugePageBytes;
    if (cold_files.contains(region->descriptor))
      DropFromCache(region->descriptor, begin, region->start + span.end - begin);
    const auto entry = strategy.prefetchers.emplace(span.source, *std::move(prefetcher)).first;
    strategy.ahead.push_back({&entry->second, span.begin, span.end});
  }
}

// Workers that copy from the read-ahead must all stay inside its window. There are a few even on
// one CPU, so that the others pass one whose request is being retried.
void UseReadAhead(const SourceSummary& summary, const Workload& workload, Strategy& strategy) {
  constexpr std::size_t kMinWorkers = 4;
  constexpr std::uint64_t kWindowBytesPerWorker = 32 << 20;
  strategy.max_waiting_threads = kMaxWaitingThreads;
  strategy.max_threads = kDefaultMaxThreads;
  if (!strategy.direct_files.empty() || workload.copied.empty()) return;

  // A hash takes its file in order, and a second worker would make it read some parts twice.
  const std::uint64_t window_bytes =
      workload.ahead ? workload.ahead->window_bytes() : ReadAheadOptions::kMaxWindowBytes;
  const std::size_t workers =
      summary.is_scattered() ? kMinWorkers : std::max(CpuBoundThreads(), kMinWorkers);
  strategy.max_threads =
      summary.is_ordered()
          ? 1
          : std::clamp<std::uint64_t>(window_bytes / kWindowBytesPerWorker, 1, workers);

  strategy.reads_ahead = workload.ahead == nullptr;
  strategy.may_read_in_place =
      strategy.reads_ahead && !summary.is_ordered() && !summary.is_scattered();
  // A short load gets small chunks, so that it has many requests all the same.
  if (strategy.may_read_in_place) {
    const std::uint64_t largest = std::bit_floor(summary.bytes() / kMaxWaitingThreads);
    strategy.chunk_bytes = std::clamp<std::uint64_t>(largest, strategy.chunk_bytes,
                                                     RequestBytesFor(*summary.slow_source()));
  }
}

}  // namespace

Strategy ChooseStrategy(const Workload& workload, const LoadOptions& options) {
  SourceSummary summary;
  std::uint64_t new_bytes = 0;
  for (const auto& [record, conversion] : workload.copied) {
    summary.Add(*record);
    if (workload.allocates_on_host) new_bytes += conversion.OutputBytes(LoadedBytes(*record));
  }
  const std::uint64_t copied_bytes = summary.bytes();
  if (!options.map_lazily || options.verify_mapped) {
    for (const TensorRead& read : workload.mapped) summary.Add(*read.record);
  }

  const ReadChoice choice = ChooseAccess(summary, new_bytes, options.mode);
  Strategy strategy{.reason = choice.reason, .chunk_bytes = Arena::kBlockBytes};
  if (choice.access == Access::kDirect) UseDirectReads(summary, options, strategy);
  if (choice.access == Access::kPrefetched) UsePrefetching(summary, choice.cold_files, strategy);
  // Without room, pages that were fetched far ahead could be dropped before they are used.
  if (!choice.has_room || options.threads > 0 || options.map_lazily) strategy.ahead.clear();

  if (summary.slow_source() != nullptr) {
    UseReadAhead(summary, workload, strategy);
  } else if (!strategy.ahead.empty()) {
    strategy.max_threads = CpuBoundThreads();
  } else if (!strategy.direct_files.empty() || !strategy.prefetchers.empty()) {
    strategy.max_threads = std::max(CpuBoundThreads(), kMinColdThreads);
  } else {
    strategy.small_chunk_bytes = kSmallChunkBytes;
    const std::uint64_t bytes = options.verify_mapped ? summary.bytes() : copied_bytes;
    const std::size_t useful_threads = bytes / kMinBytesPerThread + workload.vocabs;
    strategy.max_threads = useful_threads <= 1 ? 1 : std::min(useful_threads, CpuBoundThreads());
  }
  strategy.max_waiting_threads = std::max(strategy.max_waiting_threads, strategy.max_threads);
  if (options.threads > 0) strategy.max_threads = strategy.max_waiting_threads = options.threads;
  return strategy;
}

LoadMode ModeForBatches(std::span<const Record> records, std::uint64_t buffer_bytes) {
  SourceSummary summary;
  for (const Record& record : records) {
    if (!record.unsupported) summary.Add(record);
  }
  const std::uint64_t new_bytes = std::min(buffer_bytes, summary.bytes());
  const Access access = ChooseAccess(summary, new_bytes, LoadMode::kAuto).access;
  return access == Access::kDirect ? LoadMode::kDirect : LoadMode::kCopy;
}

}  // namespace loadcombine
