#include "serialize/load/run_reader.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/platform/platform.h"
#include "core/status.h"
#include "serialize/format/block_sums.h"
#include "serialize/io/cursor.h"
#include "serialize/load/strategy.h"

namespace loadcombine {
namespace {

// Half of a small L2 cache, so that the checksum and the cast find there what was just read.
constexpr std::size_t kStepBytes = 256 << 10;
// Copying this much a second time costs about as much as a system call: scripts/bench's ocr cases.
constexpr std::size_t kShortRunBytes = 32 << 10;
static_assert(kShortRunBytes >= 2 * kChecksumBlockBytes, "a long run holds a whole block");

// A shorter read goes through the page cache, which reading the headers has mostly filled.
constexpr std::size_t kMinDirectReadBytes = kShortRunBytes;

// A source that derives a tensor from a file, as by transposing it, is called through ByteSource's
// interface, which has no place for sums. While this lives, the thread's calls of ReadExactly add
// theirs to `sums`, unless that is null.
class SummingScope {
 public:
  explicit SummingScope(PartialSums* sums) : outer_(std::exchange(current_, sums)) {}
  SummingScope(const SummingScope&) = delete;
  SummingScope& operator=(const SummingScope&) = delete;
  ~SummingScope() { current_ = outer_; }

  // Combining the sums of short runs would cost more than reading them again together.
  static void Add(const Record& record, std::uint64_t offset, std::span<const std::byte> bytes) {
    if (current_ == nullptr || bytes.size() < std::min<std::uint64_t>(kShortRunBytes, record.bytes))
      return;
    if (const ChecksummedRange* range = RangeHolding(record))
      AddToSums(*current_, *range, offset, bytes);
  }

 private:
  static inline thread_local PartialSums* current_ = nullptr;
  PartialSums* outer_;
};

}  // namespace

// A gap of less than a page cannot be skipped anyway. A direct read has no read-ahead, so it gets a
// larger window.
ReadCoalescing ReadCoalescingFor(bool is_direct) {
  return {is_direct ? kHugePageBytes : kStepBytes, 4 << 10};
}

absl::Status ReadExactly(const Record& record, std::uint64_t offset, std::span<std::byte> out) {
  LC_ASSIGN_OR_RETURN(const std::size_t got, record.source->Read(offset, out));
  if (got == out.size()) {
    SummingScope::Add(record, offset, out);
    return absl::OkStatus();
  }
  LC_RETURN_IF_ERROR(record.source->CheckUnchanged());
  return CutShort("the payload", record.offset, record.bytes, offset + got - record.offset);
}

void AddToSumsOfReader(const Record& record, std::uint64_t offset,
                       std::span<const std::byte> bytes) {
  SummingScope::Add(record, offset, bytes);
}

absl::Status VerifyInPlace(const Record& record, std::uint64_t offset,
                           std::span<const std::byte> bytes) {
  const std::uint64_t end = offset + bytes.size();
  const std::uint64_t whole_begin = std::min(end, BlockCount(offset) * kChecksumBlockBytes);
  const std::uint64_t whole_end =
      end == record.bytes ? end : std::max(whole_begin, end - end % kChecksumBlockBytes);
  if (whole_begin < whole_end) {
    const auto blocks = bytes.subspan(whole_begin - offset, whole_end - whole_begin);
    const absl::Status status = CheckBlocks(record, whole_begin, blocks);
    if (!status.ok()) return Annotate(Describe(record), status);
  }

  std::vector<std::byte> edge(whole_begin - offset);
  LC_RETURN_IF_ERROR(RunReader().Read(record, offset, edge));
  edge.resize(end - whole_end);
  return RunReader().Read(record, whole_end, edge);
}

absl::Status RunReader::Read(std::span<const Run> runs) {
  deferred_.clear();
  for (; !runs.empty(); runs = runs.subspan(1)) {
    for (Run rest = runs.front(); rest.bytes > 0;) {
      const absl::StatusOr<std::size_t> done = Step(rest, runs.subspan(1));
      if (!done.ok()) return Annotate(Describe(*rest.record), done.status());
      rest.offset += *done;
      rest.bytes -= *done;
      rest.to += rest.conversion->OutputBytes(*done);
    }
  }
  return ReadDeferred();
}

absl::Status RunReader::Read(const Record& record, std::uint64_t offset, std::span<std::byte> out) {
  const Conversion copy = Conversion::Copy(DataType::kUInt8);
  const Run run{&record, &copy, offset, out.size(), out.data()};
  return Read({&run, 1});
}

// A slice has many short runs, which are not worth summing one by one.
bool RunReader::SumsRanges(const Record& record) const {
  return check_sums_ && record.range_checksums && !IsPartialSlice(record);
}

const ChecksummedRange* RunReader::RangeToSum(const Record& record) const {
  return SumsRanges(record) ? RangeHolding(record) : nullptr;
}

const DirectFile* RunReader::DirectFileOf(const Record& record) const {
  if (strategy_ == nullptr || strategy_->direct_files.empty()) return nullptr;
  const auto found = strategy_->direct_files.find(record.source.get());
  return found == strategy_->direct_files.end() ? nullptr : &found->second;
}

// What must be in memory to serve the first `bytes` of `run`: whole blocks, if they are verified.
RunReader::Extent RunReader::ExtentFor(const Run& run, std::size_t bytes) const {
  const Record& record = *run.record;
  Interval span{run.offset, run.offset + bytes};
  if (Verifies(record)) span = WholeBlocksOf(record, span);
  return {record.source.get(), record.offset + span.begin, record.offset + span.end};
}

bool RunReader::UsesWindow(const Run& run) const {
  return !run.conversion->is_copy() || run.bytes < kShortRunBytes;
}

// How much of the start of `run` the window can serve, in whole elements or checksum blocks.
std::size_t RunReader::BytesInWindow(const Run& run) const {
  const Record& record = *run.record;
  if (!in_window_.Contains(record.source.get(), ExtentFor(run, 0).begin)) return 0;
  std::uint64_t end = in_window_.end - record.offset;
  if (end < record.bytes)
    end -= end % (Verifies(record) ? kChecksumBlockBytes : run.conversion->from_size());
  return end > run.offset ? std::min<std::uint64_t>(run.bytes, end - run.offset) : 0;
}

absl::StatusOr<std::size_t> RunReader::Step(const Run& run, std::span<const Run> later) {
  const Record& record = *run.record;
  const std::uint64_t position = record.offset + run.offset;
  if (const std::byte* memory = record.source->memory()) {
    const bool is_summed = Verifies(record) || RangeToSum(record) != nullptr;
    const std::size_t step = is_summed ? kStepBytes - run.offset % kChecksumBlockBytes : run.bytes;
    return Deliver(run, std::min(run.bytes, step), memory + position);
  }

  if (BytesInWindow(run) == 0) {
    if (!UsesWindow(run) && ExtentFor(run, 0).begin == position) return ReadInPlace(run);
    LC_RETURN_IF_ERROR(FillWindow(run, later));
  }
  return Deliver(run, BytesInWindow(run), window_start_ + (position - in_window_.begin));
}

absl::StatusOr<std::size_t> RunReader::ReadInPlace(const Run& run) {
  const Record& record = *run.record;
  std::span<std::byte> out(run.to, run.bytes);
  if (Verifies(record) && run.offset + run.bytes < record.bytes)
    out = out.first(run.bytes - run.bytes % kChecksumBlockBytes);

  if (out.size() >= kMinDirectReadBytes && DirectFileOf(record) != nullptr) {
    deferred_.push_back({&record, run.conversion, run.offset, out.size(), run.to});
    return out.size();
  }

  // From a slow source each step could be a request.
  if ((Verifies(record) || RangeToSum(record) != nullptr) && !record.source->reads_ahead())
    out = out.first(std::min(kStepBytes, out.size()));
  LC_RETURN_IF_ERROR(ReadBuffered(record, record.offset + run.offset, out));
  LC_RETURN_IF_ERROR(CheckWhatWasRead(record, run.offset, out));
  return out.size();
}

// `bytes` were read straight to their place, from `offset` in the payload.
absl::Status RunReader::CheckWhatWasRead(const Record& record, std::uint64_t offset,
                                         std::span<const std::byte> bytes) {
  if (const ChecksummedRange* range = RangeToSum(record))
    AddToSums(partial_sums_, *range, record.offset + offset, bytes);
  return Verifies(record) ? CheckBlocks(record, offset, bytes) : absl::OkStatus();
}

absl::Status RunReader::ReadBuffered(const Record& record, std::uint64_t offset,
                                     std::span<std::byte> out) {
  if (strategy_ != nullptr) strategy_->Prefetch(record, offset, out.size()).IgnoreError();
  const bool is_derived = SumsRanges(record) && RangeHolding(record) == nullptr;
  const SummingScope scope(is_derived ? &partial_sums_ : nullptr);
  return ReadExactly(record, offset, out);
}

absl::Status RunReader::ReadDeferred() {
  std::vector<DirectRead> reads;
  for (const Run& run : deferred_) {
    reads.push_back(
        {DirectFileOf(*run.record), run.record->offset + run.offset, {run.to, run.bytes}});
  }
  ReadDirect(reads);

  // An ordinary read takes over from a direct one that failed.
  for (std::size_t i = 0; i < reads.size(); ++i) {
    const Record& record = *deferred_[i].record;
    absl::Status status;
    if (!reads[i].is_done) status = ReadExactly(record, reads[i].offset, reads[i].out);
    if (status.ok()) status = CheckWhatWasRead(record, deferred_[i].offset, reads[i].out);
    if (!status.ok()) return Annotate(Describe(record), status);
  }
  return absl::OkStatus();
}

void RunReader::ReadDirect(std::span<DirectRead> reads) {
  if (reads.empty()) return;
  if (!direct_) direct_.emplace(strategy_->method == ReadMethod::kDirectByIoUring);
  direct_->Read(reads);
}

// `start` points at the run's first byte, in memory that holds all of its extent.
absl::StatusOr<std::size_t> RunReader::Deliver(const Run& run, std::size_t bytes,
                                               const std::byte* start) {
  const Record& record = *run.record;
  if (Verifies(record)) {
    const Extent needed = ExtentFor(run, bytes);
    const std::uint64_t from =
        verified_.Contains(needed.source, needed.begin) ? verified_.end : needed.begin;
    if (from < needed.end) {
      const std::uint64_t offset = from - record.offset;
      const std::byte* blocks = start + static_cast<std::ptrdiff_t>(offset - run.offset);
      LC_RETURN_IF_ERROR(CheckBlocks(record, offset, {blocks, needed.end - from}));
      verified_ = needed;
    }
  }
  if (const ChecksummedRange* range = RangeToSum(record))
    AddToSums(partial_sums_, *range, record.offset + run.offset, {start, bytes});
  overflows_ += run.conversion->Apply(start, run.to, bytes / run.conversion->from_size());
  return bytes;
}

// Read coalescing: one read covers the start of `run`, and as many close neighbours as fit.
absl::Status RunReader::FillWindow(const Run& run, std::span<const Run> later) {
  const DirectFile* file = DirectFileOf(*run.record);
  const auto [window_bytes, gap_bytes] = ReadCoalescingFor(file != nullptr);
  in_window_ = verified_ = {};

  // A long run gets here only for the rest of its first checksum block.
  Extent wanted = ExtentFor(run, UsesWindow(run) ? run.bytes : 1);
  const std::uint64_t limit = wanted.begin + window_bytes;
  if (!UsesWindow(run)) later = {};
  for (const Run& next : later) {
    const Extent more = ExtentFor(next, next.bytes);
    if (!UsesWindow(next) || more.source != wanted.source || more.end < wanted.end ||
        more.begin >= wanted.end + gap_bytes || more.end > limit) {
      break;
    }
    wanted.end = more.end;
  }
  wanted.end = std::min(wanted.end, limit);

  const std::size_t bytes = wanted.end - wanted.begin;
  const bool is_direct = file != nullptr && bytes >= kMinDirectReadBytes;
  const std::size_t slack = is_direct ? kDiskBlockBytes : 0;
  if (window_.size() < bytes + slack) {
    // A stream has a reader for each record, so a small read gets a small window.
    const std::size_t size = bytes <= kStepBytes ? std::bit_ceil(bytes) : window_bytes;
    LC_ASSIGN_OR_RETURN(window_, AllocateForReads(size + slack));
  }
  window_start_ = window_.data();
  if (is_direct) {
    window_start_ += PaddingToMatch(file->start + wanted.begin,
                                    reinterpret_cast<std::uintptr_t>(window_.data()));
  }

  DirectRead read{file, wanted.begin, {window_start_, bytes}};
  if (is_direct) ReadDirect({&read, 1});
  if (!read.is_done) LC_RETURN_IF_ERROR(ReadBuffered(*run.record, read.offset, read.out));
  in_window_ = wanted;
  return absl::OkStatus();
}

}  // namespace loadcombine
