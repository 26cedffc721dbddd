#include "serialize/load/upcoming_records.h"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "serialize/format/block_sums.h"
#include "serialize/format/runs.h"

namespace loadcombine {
namespace {

// A slice can have a run for each element. So it is halved until the gaps in a part are no wider on
// average than those between neighbouring runs, and that part is added whole.
void AddRunsOfPayload(const Record& record, const Runs& runs, Interval part, ReadAhead& ahead) {
  const std::uint64_t run_bytes = runs.LengthAt(0);
  const std::uint64_t first_run = part.begin / run_bytes;
  const std::uint64_t gaps = (part.end - 1) / run_bytes - first_run;
  Interval span{runs.OffsetOf(part.begin), runs.OffsetOf(part.end - 1) + 1};

  if (gaps > 0) {
    const std::uint64_t usual_gap = runs.OffsetOf(run_bytes) - runs.OffsetOf(run_bytes - 1);
    if (span.size() - part.size() > gaps * std::min(2 * usual_gap, kMaxRequestGap)) {
      const std::uint64_t middle = (first_run + (gaps + 1) / 2) * run_bytes;
      AddRunsOfPayload(record, runs, {part.begin, middle}, ahead);
      AddRunsOfPayload(record, runs, {middle, part.end}, ahead);
      return;
    }
  }
  if (record.seal) span = WholeBlocksOf(record, span);
  ahead.Add(*record.source, record.offset + span.begin, span.size());
}

}  // namespace

void AddPayload(const Record& record, Interval part, ReadAhead& ahead) {
  if (!part.empty() && record.source->reads_ahead())
    AddRunsOfPayload(record, Runs(record), part, ahead);
}

void AddPayload(const Record& record, ReadAhead& ahead) {
  if (!record.unsupported && record.source->reads_ahead())
    AddPayload(record, {0, LoadedBytes(record)}, ahead);
}

void GiveReadAhead(std::span<Record> records) {
  std::unordered_map<std::shared_ptr<ByteSource>, std::shared_ptr<ByteSource>> wrappers;
  for (Record& record : records) {
    if (!LacksReadAhead(record.source)) continue;
    std::shared_ptr<ByteSource>& wrapper = wrappers[record.source];
    if (wrapper == nullptr) wrapper = WithReadAheadIfRemote(record.source);
    record.source = wrapper;
  }
}

LookupPredictor::LookupPredictor(std::span<const Record> records, const LoadOptions& options)
    : threads_(options.threads) {
  const auto is_slow = [&](const Record& record) {
    const bool is_bypassed = options.mode == LoadMode::kDirect || options.map_lazily;
    return record.source->reads_ahead() && !(is_bypassed && record.source->file_region());
  };
  if (std::ranges::none_of(records, is_slow)) return;
  records_.assign(records.begin(), records.end());

  for (Order& order : orders_) {
    order.positions.resize(records.size());
    std::iota(order.positions.begin(), order.positions.end(), 0);
  }
  std::ranges::stable_sort(orders_[1].positions, {}, [&](std::size_t i) {
    return std::tie(records[i].source->name(), records[i].header_offset);
  });
  std::ranges::stable_sort(
      orders_[2].positions, {}, [&](std::size_t i) -> const auto& { return records[i].name; });
  for (Order& order : orders_) {
    order.ranks.resize(records.size());
    for (std::size_t rank = 0; rank < records.size(); ++rank)
      order.ranks[order.positions[rank]] = rank;
  }
}

std::uint64_t LookupPredictor::BytesAt(const Order& order, std::size_t rank) const {
  const Record& record = records_[order.positions[rank]];
  return record.unsupported ? 0 : LoadedBytes(record);
}

void LookupPredictor::NoteLookup(std::size_t position) {
  constexpr std::size_t kMinLookupsInOrder = 3;
  if (position >= records_.size()) return;
  std::vector<std::unique_ptr<ReadAhead>> ended;  // They die after the lock is released.
  const std::lock_guard lock(mutex_);

  for (std::size_t i = 0; i < orders_.size(); ++i)
    Follow(orders_[i], orders_[i].ranks[position], runs_[i], ended);
  const auto longest = std::ranges::max_element(runs_, {}, &Run::lookups);
  if (longest->lookups >= kMinLookupsInOrder) Extend(orders_[longest - runs_.begin()], *longest);
}

// Moves a run on to the lookup at `rank`, or starts it anew there.
void LookupPredictor::Follow(const Order& order, std::size_t rank, Run& run,
                             std::vector<std::unique_ptr<ReadAhead>>& ended) const {
  // A caller that passes over a record now and then, or whose threads overtake each other, is
  // still in its run.
  constexpr std::size_t kMaxOvertaken = 8;
  const bool has_batches = !run.batches.empty();
  if (has_batches && rank <= run.last && run.last - rank <= kMaxOvertaken) return;
  const bool is_next = run.lookups > 0 && rank == run.last + 1;
  const bool is_fetched = has_batches && rank > run.last && rank < run.batches.back().end;

  const bool goes_on = is_next || is_fetched;
  for (; !run.batches.empty() && (!goes_on || run.batches.front().end <= rank);
       run.batches.pop_front()) {
    ended.push_back(std::move(run.batches.front().ahead));
  }
  if (run.batches.empty()) run.bytes_ahead = 0;
  if (!goes_on) run.lookups = run.bytes = 0;

  // What was fetched in vain counts against the run.
  for (std::size_t passed = run.last + 1; goes_on && passed <= rank; ++passed) {
    const std::uint64_t bytes = BytesAt(order, passed);
    run.bytes_ahead -= std::min(run.bytes_ahead, bytes);
    if (passed < rank) run.bytes -= std::min(run.bytes, 8 * bytes);
  }
  ++run.lookups;
  run.last = rank;
  run.bytes += BytesAt(order, rank);
}

// A batch is a quarter of the goal, so that small records share their requests.
void LookupPredictor::Extend(const Order& order, Run& run) const {
  constexpr std::uint64_t kMinBytesAhead = 1 << 20;  // It takes about as long as a round trip.
  const std::uint64_t goal = std::clamp(2 * run.bytes, kMinBytesAhead, kMaxBytesAhead);
  const auto room = [&] { return goal - std::min(goal, run.bytes_ahead); };
  // A record waits until there is room for all of it, unless there never will be.
  const auto can_add = [&](std::size_t rank) {
    if (rank >= records_.size()) return false;
    const std::uint64_t size = BytesAt(order, rank);
    return size <= room() || size > goal;
  };

  std::size_t rank = run.batches.empty() ? run.last : run.batches.back().end;
  while (room() >= goal / 4 && can_add(rank)) {
    auto ahead =
        std::make_unique<ReadAhead>(ReadAheadOptions{.threads = threads_, .is_for_lookups = true});
    for (std::uint64_t bytes = 0; bytes < goal / 4 && can_add(rank); ++rank) {
      const std::uint64_t size = BytesAt(order, rank);
      AddPayload(records_[order.positions[rank]], {0, std::min(size, room())}, *ahead);
      bytes += size;
      if (rank > run.last) run.bytes_ahead += size;
    }
    ahead->Start();
    run.batches.push_back({rank, std::move(ahead)});
  }
}

}  // namespace loadcombine
