// Each threshold names the case of scripts/bench that it comes from.
#include "serialize/load/strategy.h"

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "core/memory/arena.h"
#include "core/platform/platform.h"
#include "serialize/format/runs.h"

namespace loadcombine {
namespace {

// Calculated, not measured: beyond this, memory bandwidth is the limit and page faults only
// contend. Reads over a network get this many whatever the CPUs, since their threads mostly wait.
constexpr std::size_t kDefaultMaxThreads = 16;

// The ocr cases: a second thread slows 0.5 MB down and speeds 4.7 MB up, if chunks are fine enough.
constexpr std::size_t kMinBytesPerThread = 1 << 20;
constexpr std::size_t kSmallChunkBytes = 512 << 10;

// The ocr-cold cases: up to 11 MB the cache's read-ahead wins. The cold case: at 438 MB it loses.
constexpr std::uint64_t kMinDirectBytes = 32 << 20;

// The cold case: the disk must stay busy while some threads fault pages or move bytes. With
// io_uring a thread has all the tensors of its chunk in flight at once.
constexpr std::size_t kMinDirectThreads = 8;
constexpr std::size_t kIoUringChunkBytes = 2 * Arena::kBlockBytes;

std::size_t CpuBoundThreads() { return std::min(UsableCpus(), kDefaultMaxThreads); }

// What the choice needs to know about the tensors and their sources.
struct SourceSummary {
  explicit SourceSummary(std::span<const Record* const> tensors) {
    for (const Record* record : tensors) {
      bytes += LoadedBytes(*record);
      is_scattered = is_scattered || !Runs(*record).is_contiguous();
      if (sources.empty() || sources.back() != record->source.get()) {
        sources.push_back(record->source.get());
      }
    }
    for (const ByteSource* source : sources) {
      if (has_file && is_on_network) break;  // Each question costs such a mount a round trip.
      const std::optional<FileRegion> region = source->file_region();
      has_file |= region.has_value();
      is_on_network |= source->is_remote() || (region && IsOnNetworkMount(region->descriptor));
    }
  }

  std::vector<const ByteSource*> sources;
  std::uint64_t bytes = 0;
  bool is_scattered = false;
  bool has_file = false;
  bool is_on_network = false;
};

// Samples the page cache at points spread evenly over the bytes to be loaded.
bool IsMostlyUncached(std::span<const Record* const> tensors, std::uint64_t bytes) {
  constexpr std::size_t kSamples = 32;
  const std::uint64_t step = bytes / kSamples;
  std::unordered_map<int, std::vector<std::uint64_t>> samples;  // By descriptor.
  std::uint64_t next = step / 2;
  for (const Record* record : tensors) {
    const std::uint64_t size = LoadedBytes(*record);
    for (; next < size; next += step) {
      if (const std::optional<FileRegion> region = record->source->file_region()) {
        samples[region->descriptor].push_back(region->start + record->offset +
                                              Runs(*record).OffsetOf(next));
      }
    }
    next -= size;
  }

  std::size_t uncached = 0;
  for (const auto& [descriptor, offsets] : samples) uncached += CountUncached(descriptor, offsets);
  return uncached > kSamples / 2;
}

struct ReadChoice {
  bool is_direct;
  std::string_view reason;
};

ReadChoice ChooseDirectOrBuffered(std::span<const Record* const> tensors,
                                  const SourceSummary& summary, LoadMode mode) {
  if (tensors.empty()) return {false, "no tensor is copied"};
  if (!summary.has_file) return {false, "the source is not one open file"};
  if (mode == LoadMode::kDirect) return {true, "the mode is direct"};
  if (mode == LoadMode::kCopy) return {false, "the mode is copy"};
  if (mode == LoadMode::kMap) return {false, "the mode is map"};
  if (summary.is_on_network) return {false, "the file is on a network mount"};
  if (summary.bytes < kMinDirectBytes) return {false, "the load is small"};
  // Other ranks want the bytes in between, and the cache lets all of them share one read.
  if (summary.is_scattered) return {false, "the slices are scattered"};
  if (!IsMostlyUncached(tensors, summary.bytes)) return {false, "the file is cached"};
  return {true, "the file is not cached"};
}

}  // namespace

Strategy ChooseStrategy(std::span<const Record* const> tensors, std::size_t vocabs,
                        const LoadOptions& options) {
  const SourceSummary summary(tensors);
  const ReadChoice choice = ChooseDirectOrBuffered(tensors, summary, options.mode);
  Strategy strategy{.reason = choice.reason, .chunk_bytes = Arena::kBlockBytes};
  if (choice.is_direct) {
    for (const ByteSource* source : summary.sources) {
      if (auto file = DirectFile::Open(*source))
        strategy.direct_files.emplace(source, *std::move(file));
    }
    if (strategy.direct_files.empty()) strategy.reason = "direct reads are refused";
  }

  if (!strategy.direct_files.empty()) {
    const bool is_safe =
        std::all_of(strategy.direct_files.begin(), strategy.direct_files.end(),
                    [](const auto& entry) { return IsSafeForIoUring(entry.second.file.get()); });
    const bool has_io_uring = ReadQueue(options.use_io_uring && is_safe).is_asynchronous();
    strategy.method = has_io_uring ? ReadMethod::kDirectByIoUring : ReadMethod::kDirectByThreads;
    strategy.max_threads = std::max(CpuBoundThreads(), kMinDirectThreads);
    if (has_io_uring) {
      strategy.chunk_bytes = kIoUringChunkBytes;
    } else if (!is_safe) {
      strategy.reason = "io_uring is not used on FUSE, or on a file system that is not known";
    } else {
      strategy.reason = options.mode == LoadMode::kDirect
                            ? "the mode is direct; io_uring is off or not available"
                            : "the file is not cached; io_uring is off or not available";
    }
  } else if (!summary.is_on_network) {
    strategy.small_chunk_bytes = kSmallChunkBytes;
    const std::size_t useful_threads = summary.bytes / kMinBytesPerThread + vocabs;
    strategy.max_threads = useful_threads <= 1 ? 1 : std::min(useful_threads, CpuBoundThreads());
  }
  if (summary.is_on_network) strategy.max_threads = kDefaultMaxThreads;
  if (options.threads > 0) strategy.max_threads = options.threads;
  return strategy;
}

}  // namespace loadcombine
