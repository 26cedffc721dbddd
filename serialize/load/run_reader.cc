#include "serialize/load/run_reader.h"

#include <algorithm>
#include <bit>

#include "core/platform/platform.h"
#include "core/status.h"
#include "serialize/format/block_sums.h"
#include "serialize/io/cursor.h"

namespace loadcombine {
namespace {

// Half of a small L2 cache, so that the checksum and the cast find there what was just read.
constexpr std::size_t kStepBytes = 256 << 10;
// Copying this much a second time costs about as much as a system call: scripts/bench's ocr cases.
constexpr std::size_t kShortRunBytes = 32 << 10;
static_assert(kShortRunBytes >= 2 * kChecksumBlockBytes, "a long run holds a whole block");

// A shorter read goes through the page cache, where the walk over the headers has mostly put it.
constexpr std::size_t kMinDirectReadBytes = kShortRunBytes;

}  // namespace

// Locally, less than a page cannot be skipped anyway. Remotely, a chunk should be one request. With
// no cache to read ahead, the window is all that a thread keeps in flight.
ReadCoalescing ReadCoalescingFor(const ByteSource& source, bool is_direct) {
  if (source.is_remote()) return {(8 << 20) + 2 * kChecksumBlockBytes, 64 << 10};
  return {is_direct ? kHugePageBytes : kStepBytes, 4 << 10};
}

absl::Status ReadExactly(const Record& record, std::uint64_t offset, std::span<std::byte> out) {
  LC_ASSIGN_OR_RETURN(const std::size_t got, record.source->Read(offset, out));
  if (got == out.size()) return absl::OkStatus();
  LC_RETURN_IF_ERROR(record.source->CheckUnchanged());
  return CutShort("the payload", record.offset, record.bytes, offset + got - record.offset);
}

absl::Status RunReader::Read(std::span<const Run> runs) {
  postponed_.clear();
  for (; !runs.empty(); runs = runs.subspan(1)) {
    for (Run rest = runs.front(); rest.bytes > 0;) {
      const absl::StatusOr<std::size_t> done = Step(rest, runs.subspan(1));
      if (!done.ok()) return Annotate(Describe(*rest.record), done.status());
      rest.offset += *done;
      rest.bytes -= *done;
      rest.to += *done / rest.conversion->from_size() * rest.conversion->to_size();
    }
  }
  return ReadPostponed();
}

absl::Status RunReader::Read(const Record& record, std::uint64_t offset, std::span<std::byte> out) {
  const Conversion copy = Conversion::Copy(DataType::kUInt8);
  const Run run{&record, &copy, offset, out.size(), out.data()};
  return Read({&run, 1});
}

const DirectFile* RunReader::DirectFileOf(const Record& record) const {
  if (direct_files_ == nullptr || direct_files_->empty()) return nullptr;
  const auto found = direct_files_->find(record.source.get());
  return found == direct_files_->end() ? nullptr : &found->second;
}

// What must be at hand to serve the first `bytes` of `run`: whole blocks, if they are checked.
RunReader::Extent RunReader::ExtentFor(const Run& run, std::size_t bytes) const {
  const Record& record = *run.record;
  std::uint64_t begin = run.offset;
  std::uint64_t end = run.offset + bytes;
  if (Checks(record)) {
    begin -= begin % kChecksumBlockBytes;
    end = std::min(BlockCount(end) * kChecksumBlockBytes, record.bytes);
  }
  return {record.source.get(), record.offset + begin, record.offset + end};
}

bool RunReader::WantsWindow(const Run& run) const {
  return !run.conversion->is_copy() || run.record->source->is_remote() ||
         run.bytes < kShortRunBytes;
}

std::size_t RunReader::BytesInWindow(const Run& run) const {
  const Record& record = *run.record;
  if (!in_window_.Holds(record.source.get(), ExtentFor(run, 0).begin)) return 0;
  std::uint64_t end = in_window_.end - record.offset;
  if (end < record.bytes)
    end -= end % (Checks(record) ? kChecksumBlockBytes : run.conversion->from_size());
  return end > run.offset ? std::min<std::uint64_t>(run.bytes, end - run.offset) : 0;
}

absl::StatusOr<std::size_t> RunReader::Step(const Run& run, std::span<const Run> later) {
  const Record& record = *run.record;
  const std::uint64_t position = record.offset + run.offset;
  if (const std::byte* memory = record.source->memory()) {
    const std::size_t most =
        Checks(record) ? kStepBytes - run.offset % kChecksumBlockBytes : run.bytes;
    return Deliver(run, std::min(run.bytes, most), memory + position);
  }
  if (BytesInWindow(run) == 0) {
    if (!WantsWindow(run) && ExtentFor(run, 0).begin == position) return ReadInPlace(run);
    LC_RETURN_IF_ERROR(FillWindow(run, later));
  }
  return Deliver(run, BytesInWindow(run), window_.data() + (position - in_window_.begin));
}

absl::StatusOr<std::size_t> RunReader::ReadInPlace(const Run& run) {
  const Record& record = *run.record;
  std::span<std::byte> out(run.to, run.bytes);
  if (Checks(record) && run.offset + run.bytes < record.bytes)
    out = out.first(run.bytes - run.bytes % kChecksumBlockBytes);
  if (out.size() >= kMinDirectReadBytes && DirectFileOf(record) != nullptr) {
    return postponed_.emplace_back(Run{&record, run.conversion, run.offset, out.size(), run.to})
        .bytes;
  }
  if (Checks(record)) out = out.first(std::min(kStepBytes, out.size()));
  LC_RETURN_IF_ERROR(ReadExactly(record, record.offset + run.offset, out));
  if (Checks(record)) LC_RETURN_IF_ERROR(CheckBlocks(record, run.offset, out));
  return out.size();
}

absl::Status RunReader::ReadPostponed() {
  std::vector<DirectRead> reads;
  for (const Run& run : postponed_) {
    reads.push_back(
        {DirectFileOf(*run.record), run.record->offset + run.offset, {run.to, run.bytes}});
  }
  ReadAroundCache(reads);
  for (std::size_t i = 0; i < reads.size(); ++i) {
    const Record& record = *postponed_[i].record;
    absl::Status status;
    if (!reads[i].is_done) status = ReadExactly(record, reads[i].offset, reads[i].out);
    if (status.ok() && Checks(record))
      status = CheckBlocks(record, postponed_[i].offset, reads[i].out);
    if (!status.ok()) return Annotate(Describe(record), status);
  }
  return absl::OkStatus();
}

void RunReader::ReadAroundCache(std::span<DirectRead> reads) {
  if (reads.empty()) return;
  if (!direct_) direct_.emplace(use_io_uring_);
  direct_->Read(reads);
}

// `start` points at the run's first byte, in memory that holds all of its extent.
absl::StatusOr<std::size_t> RunReader::Deliver(const Run& run, std::size_t bytes,
                                               const std::byte* start) {
  const Record& record = *run.record;
  if (Checks(record)) {
    const Extent needed = ExtentFor(run, bytes);
    const std::uint64_t from =
        checked_.Holds(needed.source, needed.begin) ? checked_.end : needed.begin;
    if (from < needed.end) {
      const std::uint64_t offset = from - record.offset;
      const std::byte* blocks = start + static_cast<std::ptrdiff_t>(offset - run.offset);
      LC_RETURN_IF_ERROR(CheckBlocks(record, offset, {blocks, needed.end - from}));
      checked_ = needed;
    }
  }
  overflows_ += run.conversion->Apply(start, run.to, bytes / run.conversion->from_size());
  return bytes;
}

// Reads from the start of `run`, and on through its close neighbours.
absl::Status RunReader::FillWindow(const Run& run, std::span<const Run> later) {
  const DirectFile* file = DirectFileOf(*run.record);
  const auto [window_bytes, gap_bytes] = ReadCoalescingFor(*run.record->source, file != nullptr);
  in_window_ = checked_ = {};
  // A long run is here only for the rest of its first block.
  Extent wanted = ExtentFor(run, WantsWindow(run) ? run.bytes : 1);
  const std::uint64_t limit = wanted.begin + window_bytes;
  for (const Run& next : WantsWindow(run) ? later : later.first(0)) {
    const Extent more = ExtentFor(next, next.bytes);
    if (!WantsWindow(next) || more.source != wanted.source || more.end < wanted.end ||
        more.begin >= wanted.end + gap_bytes || more.end > limit) {
      break;
    }
    wanted.end = more.end;
  }
  wanted.end = std::min(wanted.end, limit);
  const std::size_t bytes = wanted.end - wanted.begin;
  if (window_.size() < bytes) {
    // A stream has a reader for each record, so a tiny one gets a tiny window.
    LC_ASSIGN_OR_RETURN(
        window_, AllocateForReads(bytes <= kStepBytes ? std::bit_ceil(bytes) : window_bytes));
  }
  DirectRead read{file, wanted.begin, {window_.data(), bytes}};
  if (file != nullptr && bytes >= kMinDirectReadBytes) ReadAroundCache({&read, 1});
  if (!read.is_done) LC_RETURN_IF_ERROR(ReadExactly(*run.record, read.offset, read.out));
  in_window_ = wanted;
  return absl::OkStatus();
}

}  // namespace loadcombine
