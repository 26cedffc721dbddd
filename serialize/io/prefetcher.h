// Brings a cold file into the page cache at the disk's speed.
#pragma once

#include <absl/status/status.h>

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <thread>
#include <unordered_map>
#include <vector>

#include "core/platform/file_descriptor.h"
#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {

// The kernel's read-ahead follows one reader. Threads that share a file defeat it, and the cache
// then fills in small pages, which costs more than copying them. So each thread asks for whole huge
// pages before it reads. Those are also faster to copy and to map in every later load.
//
// A network mount would fetch only the start of a page that is asked for so. There it is read.
class Prefetcher {
 public:
  // Nothing if the source is not a file, or the system has no such reads.
  static std::optional<Prefetcher> For(const ByteSource& source);

  // Reads the huge pages that a range touches, each once. Only on a network mount does it learn of
  // a failure, and a later call then tries that page again. It is thread-safe.
  absl::Status Fetch(std::uint64_t offset, std::uint64_t bytes) const;

 private:
  Prefetcher(Buffer mapping, FileDescriptor file, std::uint64_t start, std::uint64_t pages);
  absl::Status FetchPage(std::uint64_t page) const;

  Buffer mapping_;
  FileDescriptor file_;  // In place of the mapping, on a network mount.
  std::uint64_t start_;  // Of the source, in the file.
  mutable std::vector<std::atomic<bool>> is_fetched_;
};

using Prefetchers = std::unordered_map<const ByteSource*, Prefetcher>;

// Keeps the disk busy while a load's workers fault in pages and copy. Its threads fetch the ranges
// in order, and stop when it dies. If none can be started, the workers' own Fetch does the work.
class PrefetchThreads {
 public:
  struct Range {
    const Prefetcher* prefetcher;
    std::uint64_t begin;
    std::uint64_t end;
  };

  // Borrows the prefetchers.
  explicit PrefetchThreads(std::span<const Range> ranges);
  ~PrefetchThreads();

 private:
  std::vector<Range> stripes_;
  std::atomic<std::size_t> next_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace loadcombine
