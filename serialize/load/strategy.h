// Chooses how to read, from the mount, the page cache, the size and the CPUs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "loadcombine/serialize/load.h"
#include "serialize/io/direct_reader.h"
#include "serialize/io/prefetcher.h"
#include "serialize/io/read_ahead.h"
#include "serialize/load/plan.h"

namespace loadcombine {

struct Strategy {
  // Call before an ordinary read of this range of the record's source.
  absl::Status Prefetch(const Record& record, std::uint64_t offset, std::uint64_t bytes) const {
    const auto found = prefetchers.find(record.source.get());
    return found == prefetchers.end() ? absl::OkStatus() : found->second.Fetch(offset, bytes);
  }

  ReadMethod method = ReadMethod::kBuffered;
  std::string_view reason;
  DirectFiles direct_files;                   // Empty for buffered reads.
  Prefetchers prefetchers;                    // For the files that buffered reads would find cold.
  std::vector<PrefetchThreads::Range> ahead;  // What to fetch of those ahead of the workers.
  std::size_t max_threads = 1;

  // Set if some tensors are copied from a slow source by ordinary reads: see slow_chunks.h.
  bool reads_ahead = false;
  std::size_t max_waiting_threads = 1;  // For work in which each thread waits for a request.
  bool may_read_in_place = false;
  // The chunk sizes that suit reads straight into host memory. See Layout.
  std::size_t chunk_bytes = 0;
  std::optional<std::size_t> small_chunk_bytes;
};

// What a batch has to read.
struct Workload {
  std::vector<TensorRead> copied;
  std::vector<TensorRead> mapped;
  std::size_t vocabs = 0;
  bool allocates_on_host = false;    // For the copied tensors.
  const ReadAhead* ahead = nullptr;  // The caller's, if that covers the batch.
};

Strategy ChooseStrategy(const Workload& workload, const LoadOptions& options);

// What LoadMode::kAuto comes to for a model that is loaded in many batches: kDirect or kCopy.
LoadMode ModeForBatches(std::span<const Record> records, std::uint64_t buffer_bytes);

}  // namespace loadcombine
