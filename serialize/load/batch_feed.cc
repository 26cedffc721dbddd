#include "serialize/load/batch_feed.h"

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "core/interruption.h"
#include "core/status.h"
#include "serialize/load/pipeline.h"

namespace loadcombine {
namespace {

constexpr std::uint64_t kMaxBatchBytes = 128 << 20;  // Bounds the wait for the first value.

// A third of the buffer, if batches of that size would be large enough to have blocks.
std::uint64_t PoolBytesOf(std::uint64_t buffer_bytes, const LoadOptions& options) {
  const bool has_blocks =
      options.device.is_cpu_context() && buffer_bytes / 3 >= Arena::kMinMappedBytes;
  return has_blocks ? std::min(buffer_bytes / 3, kMaxBatchBytes) : 0;
}

}  // namespace

BatchFeed::BatchFeed(std::vector<Entry> entries, const LoadOptions& options, const Limits& limits,
                     std::uint64_t buffer_bytes, std::unique_ptr<ReadAhead> ahead)
    : entries_(std::move(entries)),
      options_(options),
      limits_(limits),
      max_queued_bytes_(buffer_bytes - PoolBytesOf(buffer_bytes, options)),
      pool_(std::make_shared<BlockPool>((buffer_bytes - max_queued_bytes_) / Arena::kBlockBytes)),
      ahead_(std::move(ahead)) {
  try {
    producer_ = std::thread([this] { Produce(); });
  } catch (const std::system_error&) {
    // Next does the work.
  }
}

BatchFeed::~BatchFeed() {
  if (!producer_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  has_changed_.notify_all();
  producer_.join();
}

// With half of the queue for a batch, one can be read while the one before is taken. A tensor that
// cannot be loaded is a batch of its own, so that it fails no sooner than it must.
BatchFeed::NextBatch BatchFeed::ChooseBatch() const {
  constexpr std::size_t kMaxBatchRecords = 4096;
  const std::uint64_t max_bytes = std::min(max_queued_bytes_ / 2, kMaxBatchBytes);
  const std::size_t max_end = std::min(entries_.size(), loaded_ + kMaxBatchRecords);

  NextBatch batch{loaded_ + 1, entries_[loaded_].bytes};
  for (; batch.end < max_end; ++batch.end) {
    const Entry& next = entries_[batch.end];
    if (next.record.unsupported || batch.bytes + next.bytes > max_bytes) break;
    batch.bytes += next.bytes;
  }
  return batch;
}

absl::Status BatchFeed::LoadBatch(const NextBatch& batch) {
  std::vector<Record> records;
  records.reserve(batch.end - loaded_);
  for (; loaded_ < batch.end; ++loaded_) records.push_back(std::move(entries_[loaded_].record));
  LC_ASSIGN_OR_RETURN(Loaded loaded, LoadRecordsWithPool(std::move(records), options_, limits_,
                                                         pool_, ahead_.get()));
  AddOverflows(loaded.overflows);

  const std::lock_guard lock(mutex_);
  queued_bytes_ += batch.bytes;
  for (std::size_t i = 0; i < loaded.values.size(); ++i)
    queue_.push_back({std::move(loaded.records[i]), std::move(loaded.values[i])});
  return absl::OkStatus();
}

void BatchFeed::Produce() {
  const auto should_stop = [this] { return is_stopping_.load(); };
  const InterruptionScope scope(should_stop, std::chrono::milliseconds(1));
  while (loaded_ < entries_.size()) {
    const NextBatch batch = ChooseBatch();
    {
      std::unique_lock lock(mutex_);
      has_changed_.wait(lock, [&] {
        return is_stopping_ || queued_bytes_ + batch.bytes <= max_queued_bytes_ ||
               (is_consumer_waiting_ && queue_.empty());
      });
      if (is_stopping_) return;
    }

    absl::Status status = WithoutExceptions([&] { return LoadBatch(batch); });
    if (!status.ok()) {
      loaded_ = entries_.size();
      const std::lock_guard lock(mutex_);
      failure_ = std::move(status);
    }
    has_changed_.notify_all();
  }
}

absl::StatusOr<std::optional<StreamedValue>> BatchFeed::Next() {
  if (taken_ == entries_.size()) return std::nullopt;
  if (!producer_.joinable() && queue_.empty()) LC_RETURN_IF_ERROR(LoadBatch(ChooseBatch()));

  std::unique_lock lock(mutex_);
  const auto is_ready = [&] { return !queue_.empty() || !failure_.ok(); };
  if (!is_ready()) {
    is_consumer_waiting_ = true;
    has_changed_.notify_all();
    // Only this thread can learn of its own interruption, so it polls.
    while (!has_changed_.wait_for(lock, std::chrono::milliseconds(5), is_ready)) {
      lock.unlock();
      LC_RETURN_IF_ERROR(CheckInterruption());
      lock.lock();
    }
    is_consumer_waiting_ = false;
  }
  if (queue_.empty()) return failure_;

  StreamedValue value = std::move(queue_.front());
  queue_.pop_front();
  queued_bytes_ -= entries_[taken_++].bytes;
  has_changed_.notify_all();
  return value;
}

}  // namespace loadcombine
