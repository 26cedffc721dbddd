#include "serialize/load/sharing_plan.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/interruption.h"
#include "core/status.h"
#include "serialize/format/block_sums.h"

namespace loadcombine {
namespace {

// What a read costs beside its bytes. Over a network, a gap of this size is read through.
constexpr std::uint64_t kReadOverheadBytes = 64 << 10;
// A smaller segment would cost more in collectives than it saves in reading.
constexpr std::uint64_t kMinSegmentBytes = 256 << 10;

using WantsOfRecord = std::vector<const Want*>;

struct StagedPart {
  std::uint32_t stage;
  SegmentPart part;
};

std::uint64_t QuotientRoundedUp(std::uint64_t dividend, std::uint64_t divisor) {
  return (dividend + divisor - 1) / divisor;
}

absl::StatusOr<std::vector<WantsOfRecord>> WantsByRecord(std::span<const Record> records,
                                                         std::span<const RankWants> ranks) {
  std::vector<WantsOfRecord> wants(records.size());
  for (const RankWants& rank : ranks) {
    LC_RETURN_IF_ERROR(CheckInterruption());
    for (const Want& want : rank.wants) {
      if (want.record >= records.size() || want.end > records[want.record].bytes)
        return InvalidArgument("a rank wants bytes that the model does not have");
      if (want.begin < want.end) wants[want.record].push_back(&want);
    }
  }
  return wants;
}

// Merges the ranges that touch, and keeps the results that are cheaper to read once than apart. So
// shards of columns are shared, and large shards of rows are not, unless they have replicas.
void AddSharedParts(const Record& record, WantsOfRecord wants, bool shares_all,
                    std::vector<StagedPart>& parts) {
  if (wants.empty() || (wants.size() == 1 && !shares_all)) return;
  const std::size_t position = wants[0]->record;
  const std::uint32_t stage = (*std::ranges::min_element(wants, {}, &Want::stage))->stage;
  if (std::ranges::any_of(wants, &Want::is_indivisible)) {
    const bool verifies = std::ranges::any_of(wants, &Want::verifies);
    parts.push_back({stage, {position, 0, record.bytes, 0, true, verifies}});
    return;
  }

  std::ranges::sort(wants, {}, &Want::begin);
  for (auto want = wants.begin(); want != wants.end();) {
    SegmentPart part{position, (*want)->begin, (*want)->end};
    std::uint64_t cost_apart = 0;
    for (; want != wants.end() && (*want)->begin <= part.end; ++want) {
      part.end = std::max(part.end, (*want)->end);
      cost_apart += (*want)->end - (*want)->begin + kReadOverheadBytes;
    }
    const std::uint64_t bytes = part.end - part.begin;
    if (shares_all || cost_apart > bytes + bytes / 8 + kReadOverheadBytes)
      parts.push_back({stage, part});
  }
}

// The largest size that gives every reader the same number of segments.
std::uint64_t EvenSegmentBytes(std::span<const StagedPart> parts, std::size_t readers,
                               std::uint64_t limit) {
  std::uint64_t total = 0;
  for (const StagedPart& each : parts) total += each.part.end - each.part.begin;
  limit = std::max<std::uint64_t>(limit, kChecksumBlockBytes);
  const std::uint64_t turns = std::max<std::uint64_t>(1, QuotientRoundedUp(total, readers * limit));
  return std::max(QuotientRoundedUp(total, readers * turns), std::min(kMinSegmentBytes, limit));
}

// Cuts fall between checksum blocks, so a segment can pass `bytes` by less than one of those.
std::vector<Segment> CutIntoSegments(std::span<const StagedPart> parts, std::uint64_t bytes) {
  std::vector<Segment> segments;
  for (const StagedPart& each : parts) {
    for (SegmentPart rest = each.part; rest.begin < rest.end;) {
      const std::uint64_t needed = rest.is_indivisible ? rest.end - rest.begin : 1;
      if (segments.empty() || segments.back().bytes + needed > bytes) segments.emplace_back();
      Segment& segment = segments.back();

      SegmentPart part = rest;
      if (!part.is_indivisible) {
        const std::uint64_t blocks = BlockCount(part.begin + bytes - segment.bytes);
        part.end = std::min(part.end, blocks * kChecksumBlockBytes);
      }
      part.offset = segment.bytes;
      segment.bytes += part.end - part.begin;
      segment.parts.push_back(part);
      rest.begin = part.end;
    }
  }
  return segments;
}

// The ranks that may read each copy.
std::vector<std::vector<std::size_t>> ReadersOfCopies(std::span<const RankWants> ranks) {
  std::map<std::size_t, std::vector<std::size_t>> by_copy;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) by_copy[ranks[rank].copy].push_back(rank);
  const auto hasher = std::ranges::find_if(ranks, &RankWants::hashes);
  if (hasher != ranks.end())
    by_copy[hasher->copy] = {static_cast<std::size_t>(hasher - ranks.begin())};

  std::vector<std::vector<std::size_t>> readers;
  for (auto& [copy, members] : by_copy) readers.push_back(std::move(members));
  return readers;
}

// Each segment goes to the rank that has the fewest bytes so far, so ranks read at the same time.
void AssignReaders(std::span<const std::size_t> candidates, std::span<Segment> segments) {
  std::vector<std::uint64_t> loads(candidates.size());
  for (Segment& segment : segments) {
    const auto least = std::ranges::min_element(loads);
    *least += segment.bytes;
    segment.readers.push_back(candidates[least - loads.begin()]);
  }
}

std::vector<SharedBatch> CutIntoBatches(std::span<const WantsOfRecord> wants,
                                        std::span<const Segment> segments, std::uint64_t limit) {
  std::vector<SharedBatch> batches;
  std::size_t segment = 0;
  std::uint64_t bytes = 0;
  for (std::size_t record = 0; record < wants.size(); ++record) {
    if (wants[record].empty()) continue;
    const std::uint64_t most =
        (*std::ranges::max_element(wants[record], {}, &Want::value_bytes))->value_bytes;
    if (bytes > 0 && bytes + most > limit) {
      while (segment < segments.size() && segments[segment].parts[0].record < record) ++segment;
      batches.push_back({record, segment});
      bytes = 0;
    }
    bytes += most;
  }
  return batches;
}

}  // namespace

absl::StatusOr<SharingPlan> PlanSharing(std::span<const Record> records,
                                        std::span<const RankWants> ranks,
                                        const SharingLimits& limits) {
  LC_ASSIGN_OR_RETURN(const std::vector<WantsOfRecord> wants, WantsByRecord(records, ranks));
  const std::vector<std::vector<std::size_t>> copies = ReadersOfCopies(ranks);
  const bool shares_all = copies.size() > 1 || std::ranges::any_of(ranks, &RankWants::hashes);

  std::vector<StagedPart> parts;
  for (std::size_t record = 0; record < records.size(); ++record) {
    LC_RETURN_IF_ERROR(CheckInterruptionAt(record));
    AddSharedParts(records[record], wants[record], shares_all, parts);
  }
  std::ranges::stable_sort(parts, {}, &StagedPart::stage);

  const std::uint64_t bytes = EvenSegmentBytes(parts, copies[0].size(), limits.segment_bytes);
  SharingPlan plan{.segments = CutIntoSegments(parts, bytes),
                   .segment_bytes = bytes + kChecksumBlockBytes};
  for (const std::vector<std::size_t>& readers : copies) AssignReaders(readers, plan.segments);
  if (limits.batch_bytes) plan.batches = CutIntoBatches(wants, plan.segments, *limits.batch_bytes);
  plan.batches.push_back({records.size(), plan.segments.size()});
  return plan;
}

}  // namespace loadcombine
