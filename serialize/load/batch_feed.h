// Loads batches of records on a thread of its own, and keeps a bounded queue of their values.
#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "core/memory/arena.h"
#include "loadcombine/serialize/stream.h"
#include "serialize/io/read_ahead.h"

namespace loadcombine {

// Where a ValueStream gets its values. No call follows a failure or the end.
class ValueFeed {
 public:
  virtual ~ValueFeed() = default;
  virtual absl::StatusOr<std::optional<StreamedValue>> Next() = 0;

  std::uint64_t overflows() const { return overflows_; }

 protected:
  void AddOverflows(std::uint64_t count) { overflows_ += count; }

 private:
  std::atomic<std::uint64_t> overflows_ = 0;
};

// A bounded buffer with one producer and one consumer. Each batch is one run of the pipeline, so it
// has all the threads, devices and modes of a load.
class BatchFeed final : public ValueFeed {
 public:
  struct Entry {
    Record record;
    std::uint64_t bytes;  // Of its value.
  };

  // Borrows `options` and `limits`. The options select nothing, and report no progress. `ahead` is
  // null, or has been started on the entries.
  BatchFeed(std::vector<Entry> entries, const LoadOptions& options, const Limits& limits,
            std::uint64_t buffer_bytes, std::unique_ptr<ReadAhead> ahead);
  ~BatchFeed() override;

  absl::StatusOr<std::optional<StreamedValue>> Next() override;

 private:
  // The entries from `loaded_` up to `end`.
  struct NextBatch {
    std::size_t end;
    std::uint64_t bytes;
  };

  NextBatch ChooseBatch() const;
  absl::Status LoadBatch(const NextBatch& batch);
  void Produce();

  std::vector<Entry> entries_;
  const LoadOptions& options_;
  const Limits& limits_;
  std::uint64_t max_queued_bytes_;  // The rest of the buffer is for the pool.
  std::shared_ptr<BlockPool> pool_;
  std::unique_ptr<ReadAhead> ahead_;
  std::size_t loaded_ = 0;  // Only the producer uses it.
  std::size_t taken_ = 0;   // Only the consumer uses it.
  std::atomic<bool> is_stopping_ = false;

  std::mutex mutex_;  // Guards the four below.
  std::deque<StreamedValue> queue_;
  std::uint64_t queued_bytes_ = 0;
  bool is_consumer_waiting_ = false;
  absl::Status failure_;

  std::condition_variable has_changed_;
  std::thread producer_;  // If none could be started, Next loads each batch itself.
};

}  // namespace loadcombine
