#include "serialize/load/range_verifier.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/interruption.h"
#include "core/parallel.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/names.h"
#include "serialize/io/read_ahead.h"

namespace loadcombine {
namespace {

// Small enough to stay in the cache until it is summed.
constexpr std::uint64_t kMaxGapBytes = 1 << 20;

absl::Status CheckSumOfRange(const ChecksummedRange& range, std::uint32_t sum) {
  range.is_verified = sum == range.expected;
  if (sum == range.expected) return absl::OkStatus();
  return DataLoss(Printable(range.name), " fails its ", range.algorithm->name, " in the ",
                  Counted(range.bytes, "byte"), " from offset ", range.offset,
                  "; the file is damaged");
}

}  // namespace

void RangeVerifier::Require(const Record& record) {
  if (!record.range_checksums || LoadedBytes(record) == 0) return;
  if (record.range_checksums->deferred) deferred_.push_back(&record);
  RequireRanges(record, *record.range_checksums);
}

absl::Status RangeVerifier::ResolveDeferred() {
  for (const Record* record : deferred_) {
    const auto checksums = record->range_checksums->deferred();
    if (!checksums.ok()) return Annotate(Describe(*record), checksums.status());
    if (*checksums != nullptr) {
      RequireRanges(*record, **checksums);
    } else {
      unverified_bytes_ += LoadedBytes(*record);
    }
  }
  return absl::OkStatus();
}

void RangeVerifier::RequireRanges(const Record& record, const RangeChecksums& checksums) {
  for (const auto& range : checksums.ranges) {
    const auto [position, is_new] = positions_.emplace(range.get(), required_.size());
    Required& required =
        is_new ? required_.emplace_back(Required{range}) : required_[position->second];
    required.records.push_back(&record);
    required.loaded_bytes += LoadedBytes(record);
  }
}

absl::Status RangeVerifier::Run(std::span<RunReader> readers) {
  LC_RETURN_IF_ERROR(ResolveDeferred());
  for (RunReader& reader : readers) Add(reader.TakePartialSums());
  for (const PartialSums& sums : taken_) {
    for (const PartialSum& sum : sums) {
      const auto position = positions_.find(sum.range);
      if (position != positions_.end()) required_[position->second].sums.push_back(sum);
    }
  }

  // Otherwise each lookup among many small views would read their whole storage again.
  std::erase_if(required_, [](const Required& each) {
    return each.range->is_verified && each.loaded_bytes < each.range->bytes / 2;
  });

  std::vector<Gap> gaps;
  for (Required& required : required_) {
    LC_RETURN_IF_ERROR(CheckInterruptionAt(&required - required_.data()));
    CoverRange(required, gaps);
  }
  if (!gaps.empty()) LC_RETURN_IF_ERROR(SumGaps(gaps, readers));

  for (const Required& required : required_) {
    LC_RETURN_IF_ERROR(CheckInterruptionAt(&required - required_.data()));
    LC_RETURN_IF_ERROR(CompareSums(required));
  }
  return absl::OkStatus();
}

// Leaves sums that follow each other from the range's start to its end. Records can overlap, as
// tied weights do, so a sweep keeps the longest sum that starts at each point that it reaches.
void RangeVerifier::CoverRange(Required& required, std::vector<Gap>& gaps) {
  PartialSums taken = std::exchange(required.sums, {});
  std::sort(taken.begin(), taken.end(), [](const PartialSum& a, const PartialSum& b) {
    return std::tie(a.begin, b.end) < std::tie(b.begin, a.end);
  });

  const ChecksummedRange& range = *required.range;
  std::uint64_t reached = range.offset;
  const auto add_gaps_until = [&](std::uint64_t end) {
    for (; reached < end; reached = required.sums.back().end) {
      gaps.push_back({&required, required.sums.size()});
      required.sums.push_back({&range, reached, std::min(end, reached + kMaxGapBytes)});
    }
  };
  for (const PartialSum& sum : taken) {
    if (sum.begin < reached) continue;
    add_gaps_until(sum.begin);
    required.sums.push_back(sum);
    reached = sum.end;
  }
  add_gaps_until(range.offset + range.bytes);
}

absl::Status RangeVerifier::SumGaps(std::span<const Gap> gaps, std::span<RunReader> readers) {
  ReadAhead ahead;
  for (const Gap& each : gaps) {
    const PartialSum& gap = each.owner->sums[each.position];
    ahead.Add(*gap.range->source, gap.begin, gap.end - gap.begin);
  }
  ahead.Start();

  std::vector<std::vector<std::byte>> buffers(readers.size());
  const auto sum_gap = [&](std::size_t task, std::size_t worker) {
    PartialSum& gap = gaps[task].owner->sums[gaps[task].position];
    const Record& first = *gaps[task].owner->records.front();
    const Record unread{.source = gap.range->source,
                        .number = first.number,
                        .header_offset = first.header_offset,
                        .offset = gap.begin,
                        .bytes = gap.end - gap.begin,
                        .name = first.name};

    std::vector<std::byte>& buffer = buffers[worker];
    buffer.resize(unread.bytes);
    LC_RETURN_IF_ERROR(readers[worker].Read(unread, 0, buffer));
    gap.sum = gap.range->algorithm->extend(0, buffer);
    return absl::OkStatus();
  };
  return ParallelFor(gaps.size(), std::min(gaps.size(), readers.size()), sum_gap);
}

absl::Status RangeVerifier::CompareSums(const Required& required) {
  constexpr std::size_t kMaxSharersShown = 4;
  const ChecksummedRange& range = *required.range;
  std::uint32_t whole = 0;
  for (const PartialSum& part : required.sums) {
    const bool is_first = part.begin == range.offset;
    whole = is_first ? part.sum : range.algorithm->combine(whole, part.sum, part.end - part.begin);
  }
  absl::Status status = CheckSumOfRange(range, whole);
  if (status.ok()) return status;

  std::vector<std::string> sharers;
  for (const Record* other : std::span(required.records).subspan(1))
    sharers.push_back(KeyOf(*other));
  const Record& first = *required.records.front();
  const bool is_elsewhere = range.source->name() != first.source->name();
  return DataLoss(Describe(first),
                  sharers.empty() ? ""
                                  : Cat(", which shares its storage with ",
                                        ListOfNames(sharers, kMaxSharersShown)),
                  is_elsewhere ? Cat(": ", range.source->name()) : "", ": ", status.message(),
                  ", so fetch it again, or if it was edited in place, load it with "
                  "verify=False or --no-verify");
}

absl::Status VerifyRange(const ChecksummedRange& range) {
  const Record whole{.source = range.source, .offset = range.offset, .bytes = range.bytes};
  std::vector<std::byte> buffer;
  std::uint32_t sum = 0;
  for (std::uint64_t done = 0; done < range.bytes; done += buffer.size()) {
    buffer.resize(std::min(range.bytes - done, kMaxGapBytes));
    LC_RETURN_IF_ERROR(
        Annotate(Printable(range.name), ReadExactly(whole, range.offset + done, buffer)));
    sum = range.algorithm->extend(sum, buffer);
  }
  return CheckSumOfRange(range, sum);
}

absl::Status VerifyRange(const ChecksummedRange& range, std::span<const std::byte> bytes) {
  return CheckSumOfRange(range, range.algorithm->extend(0, bytes));
}

}  // namespace loadcombine
