// One rank's side of a SharingPlan. The segments become the sources of the records that they hold,
// so the pipeline slices, verifies and casts them as it would a file, for any destination.
//
//   this rank's segments   ReadSegment ──┐
//                                        ├──► the caller's broadcast ──► Deliver ──► model()
//   the others' segments   Reserve ──────┘
//
// A read of model() waits for its segment, and a segment is freed once all that this rank wants of
// it has been read. So a few segments are held at a time, whatever the tensors' sizes.
#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "serialize/load/demand.h"
#include "serialize/load/sharing_plan.h"

namespace loadcombine {

// Make it with std::make_shared. One thread reads segments, one exchanges them, and others load.
class SharedRead : public std::enable_shared_from_this<SharedRead> {
 public:
  // Of the options, it keeps those that say how to read.
  SharedRead(Demand demand, SharingPlan plan, const LoadOptions& options);

  const SharingPlan& plan() const { return plan_; }
  const std::vector<Record>& records() const { return demand_.list.records; }

  // For the one load that the demand was made for.
  Model model();
  // For a stream: this rank's records of one batch.
  std::vector<Record> RecordsOfBatch(std::size_t batch);

  // Reads a segment from this rank's files, and checks that they have not changed.
  absl::StatusOr<std::span<const std::byte>> ReadSegment(std::size_t segment);

  // Waits for at most `limit` until the load has room for the next segment, and says whether it
  // has.
  bool WaitForRoom(std::size_t segment, std::chrono::duration<double> limit);
  // That segment's memory, which has its bytes already if this rank has read it.
  absl::StatusOr<std::span<std::byte>> Reserve(std::size_t segment);
  // Hands the reserved segment to the load.
  void Deliver(std::size_t segment);

  // Says whether a load is running. Without one nothing would be freed, so there is always room.
  void SetLoading(bool is_loading);

  // Ends every wait, and makes every read fail with Cancelled, now and later.
  void Stop();

 private:
  class Source;

  // A segment's part that this rank wants.
  struct HeldPart {
    std::size_t segment;
    const SegmentPart* part;
  };

  // Where a segment is held.
  struct Slot {
    Buffer memory;
    std::size_t unread_parts = 0;
    std::size_t users = 0;  // The threads that are copying from it.
  };

  Record WithSharedSource(std::size_t want, Record record);
  absl::Status Allocate(std::size_t segment);

  // For a Source. Acquire waits for the segment, and gives null if it has been freed. Otherwise
  // Release must follow.
  absl::StatusOr<const std::byte*> Acquire(std::size_t segment);
  void Release(std::size_t segment, bool has_finished_part);
  void Free(Slot& slot);

  const Demand demand_;
  const SharingPlan plan_;
  const LoadOptions options_;
  std::vector<std::vector<HeldPart>> parts_;  // For each want, in the order of its payload.
  std::atomic<bool> is_stopped_ = false;

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable has_changed_;
  std::vector<Slot> slots_;
  std::vector<Buffer> spare_;  // Of freed slots. New memory would have to be faulted in.
  std::size_t delivered_ = 0;
  std::size_t awaited_ = 0;  // A read waits until so many are delivered.
  std::size_t held_ = 0;     // Delivered and not freed.
  bool is_loading_ = false;
};

}  // namespace loadcombine
