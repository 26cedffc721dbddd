#include "serialize/load/shared_read.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <optional>
#include <utility>

#include "core/interruption.h"
#include "core/platform/platform.h"
#include "core/status.h"
#include "serialize/format/runs.h"
#include "serialize/io/while_unchanged.h"
#include "serialize/load/destination.h"
#include "serialize/load/pipeline.h"
#include "serialize/load/run_reader.h"

namespace loadcombine {
namespace {

// The load copies from one while the next arrives.
constexpr std::size_t kMaxHeldSegments = 2;

absl::Status SharingStopped() { return absl::CancelledError("the group's load has failed"); }

// How many of the bytes that loading `record` takes lie before `offset` in its payload.
std::uint64_t LoadedBytesBefore(const Record& record, std::uint64_t offset) {
  if (!record.view) return offset;
  const Runs runs(record);
  std::uint64_t low = 0;
  for (std::uint64_t high = LoadedBytes(record); low < high;) {
    const std::uint64_t middle = low + (high - low) / 2;
    if (runs.OffsetOf(middle) < offset) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

}  // namespace

// What is left of a range, as parts of it are read in any order, and some of them twice.
class UnreadRanges {
 public:
  UnreadRanges(std::uint64_t begin, std::uint64_t end) : begin_by_end_{{end, begin}} {}

  // True if that was the last of it.
  bool Remove(std::uint64_t begin, std::uint64_t end) {
    if (begin_by_end_.empty()) return false;
    for (auto range = begin_by_end_.upper_bound(begin);
         range != begin_by_end_.end() && range->second < end;) {
      if (range->second < begin) begin_by_end_.emplace(begin, range->second);
      if (range->first > end) {
        range->second = end;
        break;
      }
      range = begin_by_end_.erase(range);
    }
    return begin_by_end_.empty();
  }

 private:
  std::map<std::uint64_t, std::uint64_t> begin_by_end_;
};

// Stands in for one record's source, at the same offsets. It has no upstream, since it is neither
// remote nor a file. Only the edge of a checksum block can be asked for after its segment is freed,
// and that comes from this rank's own file.
class SharedRead::Source final : public ByteSource {
 public:
  Source(std::shared_ptr<SharedRead> owner, std::size_t want)
      : ByteSource(owner->demand_.taken[want].source->name()),
        owner_(std::move(owner)),
        record_(owner_->demand_.taken[want]),
        parts_(owner_->parts_[want]) {
    for (const HeldPart& held : parts_) {
      unread_.emplace_back(LoadedBytesBefore(record_, held.part->begin),
                           LoadedBytesBefore(record_, held.part->end));
    }
  }

  std::optional<std::uint64_t> size() const override { return record_.source->size(); }

  absl::Status CheckUnchanged() const override {
    return has_read_file_ ? record_.source->CheckUnchanged() : absl::OkStatus();
  }

  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) override {
    for (std::size_t done = 0; done < out.size();) {
      LC_ASSIGN_OR_RETURN(const std::size_t count,
                          ReadSome(offset + done - record_.offset, out.subspan(done)));
      done += count;
    }
    return out.size();
  }

 private:
  // Fills the start of `out` from `begin` in the payload, and returns the count.
  absl::StatusOr<std::size_t> ReadSome(std::uint64_t begin, std::span<std::byte> out) {
    const auto held = std::ranges::partition_point(
        parts_, [&](const HeldPart& each) { return each.part->end <= begin; });
    if (held == parts_.end()) return ReadFromFile(begin, out);
    const SegmentPart& part = *held->part;
    const std::uint64_t limit = begin < part.begin ? part.begin : part.end;
    out = out.first(std::min<std::uint64_t>(out.size(), limit - begin));
    if (begin < part.begin) return ReadFromFile(begin, out);

    LC_ASSIGN_OR_RETURN(const std::byte* segment, owner_->Acquire(held->segment));
    if (segment == nullptr) return ReadFromFile(begin, out);
    std::copy_n(segment + part.offset + (begin - part.begin), out.size(), out.data());
    owner_->Release(held->segment, MarkAsRead(held - parts_.begin(), begin, begin + out.size()));
    if (!part.is_indivisible) AddToSumsOfReader(record_, record_.offset + begin, out);
    return out.size();
  }

  absl::StatusOr<std::size_t> ReadFromFile(std::uint64_t begin, std::span<std::byte> out) {
    has_read_file_ = true;
    LC_RETURN_IF_ERROR(ReadExactly(record_, record_.offset + begin, out));
    return out.size();
  }

  // True if that finishes the part.
  bool MarkAsRead(std::size_t part, std::uint64_t begin, std::uint64_t end) {
    begin = LoadedBytesBefore(record_, begin);
    end = LoadedBytesBefore(record_, end);
    const std::lock_guard lock(unread_mutex_);
    return begin < end && unread_[part].Remove(begin, end);
  }

  std::shared_ptr<SharedRead> owner_;
  const Record& record_;  // After slicing, with its own source.
  std::span<const HeldPart> parts_;
  std::mutex unread_mutex_;
  std::vector<UnreadRanges> unread_;  // For each part, counted in the bytes of the slice.
  std::atomic<bool> has_read_file_ = false;
};

SharedRead::SharedRead(Demand demand, SharingPlan plan, const LoadOptions& options)
    : demand_(std::move(demand)),
      plan_(std::move(plan)),
      options_{.mode = options.mode == LoadMode::kMap ? LoadMode::kAuto : options.mode,
               .threads = options.threads,
               .use_io_uring = options.use_io_uring},
      parts_(demand_.wants.size()),
      slots_(plan_.segments.size()) {
  spare_.reserve(slots_.size());  // So that Free cannot fail.
  const std::vector<Want>& wants = demand_.wants;
  for (std::size_t segment = 0; segment < slots_.size(); ++segment) {
    for (const SegmentPart& part : plan_.segments[segment].parts) {
      const auto want = std::ranges::lower_bound(wants, part.record, {}, &Want::record);
      if (want == wants.end() || want->record != part.record) continue;
      const Record& record = demand_.taken[want - wants.begin()];
      if (LoadedBytesBefore(record, part.begin) == LoadedBytesBefore(record, part.end)) continue;
      parts_[want - wants.begin()].push_back({segment, &part});
      ++slots_[segment].unread_parts;
    }
  }
}

Record SharedRead::WithSharedSource(std::size_t want, Record record) {
  if (parts_[want].empty()) return record;
  record.source = std::make_shared<Source>(shared_from_this(), want);
  if (parts_[want][0].part->is_indivisible && record.range_checksums)
    record.range_checksums = std::make_shared<const RangeChecksums>();  // Its reader verifies it.
  return record;
}

Model SharedRead::model() {
  RecordList list = demand_.list;
  for (std::size_t want = 0; want < demand_.wants.size(); ++want) {
    Record& record = list.records[demand_.wants[want].record];
    record = WithSharedSource(want, std::move(record));
  }
  return WithRecords(std::move(list), demand_.model);
}

std::vector<Record> SharedRead::RecordsOfBatch(std::size_t batch) {
  const std::vector<Want>& wants = demand_.wants;
  const std::size_t begin = batch == 0 ? 0 : plan_.batches[batch - 1].record_end;
  std::vector<Record> records;
  for (auto want = std::ranges::lower_bound(wants, begin, {}, &Want::record);
       want != wants.end() && want->record < plan_.batches[batch].record_end; ++want) {
    const auto position = static_cast<std::size_t>(want - wants.begin());
    records.push_back(WithSharedSource(position, demand_.taken[position]));
  }
  return records;
}

// Each part is loaded as a tensor of bytes, so the pipeline chooses the threads and the requests.
absl::StatusOr<std::span<const std::byte>> SharedRead::ReadSegment(std::size_t segment) {
  const auto should_stop = [this] { return is_stopped_.load(); };
  const InterruptionScope scope(should_stop);
  if (is_stopped_) return SharingStopped();
  LC_RETURN_IF_ERROR(Allocate(segment));
  std::byte* const memory = slots_[segment].memory.data();

  const std::vector<SegmentPart>& parts = plan_.segments[segment].parts;
  std::vector<Record> ranges;
  std::vector<TargetTensor> targets;
  for (const SegmentPart& part : parts) {
    const Record& record = records()[part.record];
    const Shape shape = {static_cast<std::int64_t>(part.end - part.begin)};
    ranges.push_back(
        {.source = record.source,
         .number = record.number,
         .header_offset = record.header_offset,
         .offset = record.offset + part.begin,
         .bytes = part.end - part.begin,
         .name = record.name,
         .dtype = DataType::kUInt8,
         .shape = shape,
         .range_checksums = part.is_verified_by_reader ? record.range_checksums : nullptr});
    TargetTensor& target = targets.emplace_back();
    target.dtype = DataType::kUInt8;
    target.shape = shape;
    target.data = memory + part.offset;
  }
  std::vector<const TargetTensor*> pointers;
  for (const TargetTensor& target : targets) pointers.push_back(&target);

  LC_RETURN_IF_ERROR(WhileUnchanged(ranges, [&] {
    const auto destination = MakeTargetDestination(options_, pointers);
    return RunPipeline(ranges, options_, demand_.model.limits, *destination).status();
  }));
  return std::span<const std::byte>(memory, plan_.segments[segment].bytes);
}

absl::Status SharedRead::Allocate(std::size_t segment) {
  const std::lock_guard lock(mutex_);
  Buffer& memory = slots_[segment].memory;
  if (memory.data() != nullptr) return absl::OkStatus();
  const std::uint64_t bytes = std::max(plan_.segments[segment].bytes, plan_.segment_bytes);
  if (bytes == plan_.segment_bytes && !spare_.empty()) {
    memory = std::move(spare_.back());
    spare_.pop_back();
    return absl::OkStatus();
  }
  LC_ASSIGN_OR_RETURN(memory, AllocateForReads(bytes));
  memory = memory.Share(memory.data(), bytes);
  return absl::OkStatus();
}

// A read that waits overrides the bound, so no order of reads can deadlock.
bool SharedRead::WaitForRoom(std::size_t segment, std::chrono::duration<double> limit) {
  std::unique_lock lock(mutex_);
  return has_changed_.wait_for(lock, limit, [&] {
    return is_stopped_ || !is_loading_ || held_ < kMaxHeldSegments || awaited_ > segment;
  });
}

absl::StatusOr<std::span<std::byte>> SharedRead::Reserve(std::size_t segment) {
  if (is_stopped_) return SharingStopped();
  LC_RETURN_IF_ERROR(Allocate(segment));
  return std::span(slots_[segment].memory.data(), plan_.segments[segment].bytes);
}

void SharedRead::Deliver(std::size_t segment) {
  const std::lock_guard lock(mutex_);
  delivered_ = segment + 1;
  ++held_;
  if (slots_[segment].unread_parts == 0) Free(slots_[segment]);
  has_changed_.notify_all();
}

void SharedRead::SetLoading(bool is_loading) {
  const std::lock_guard lock(mutex_);
  is_loading_ = is_loading;
  has_changed_.notify_all();
}

void SharedRead::Stop() {
  const std::lock_guard lock(mutex_);
  is_stopped_ = true;
  spare_.clear();
  has_changed_.notify_all();
}

absl::StatusOr<const std::byte*> SharedRead::Acquire(std::size_t segment) {
  LC_RETURN_IF_ERROR(CheckInterruption());
  std::unique_lock lock(mutex_);
  if (awaited_ <= segment) {
    awaited_ = segment + 1;
    has_changed_.notify_all();
  }
  // Only this thread can learn of its own interruption, so it polls.
  const auto is_ready = [&] { return is_stopped_ || delivered_ > segment; };
  while (!has_changed_.wait_for(lock, std::chrono::milliseconds(5), is_ready)) {
    lock.unlock();
    LC_RETURN_IF_ERROR(CheckInterruption());
    lock.lock();
  }
  if (is_stopped_) return SharingStopped();

  Slot& slot = slots_[segment];
  if (slot.memory.data() != nullptr) ++slot.users;
  return slot.memory.data();
}

void SharedRead::Release(std::size_t segment, bool has_finished_part) {
  const std::lock_guard lock(mutex_);
  Slot& slot = slots_[segment];
  if (has_finished_part) --slot.unread_parts;
  if (--slot.users > 0 || slot.unread_parts > 0) return;
  Free(slot);
  has_changed_.notify_all();
}

// Needs the lock.
void SharedRead::Free(Slot& slot) {
  Buffer memory = std::exchange(slot.memory, {});
  if (memory.size() == plan_.segment_bytes) spare_.push_back(std::move(memory));
  --held_;
}

}  // namespace loadcombine
