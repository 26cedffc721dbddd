#include "text/tokenizer/models/merges.h"

#include <bit>
#include <deque>
#include <queue>

#include "vocab/utf8.h"

namespace loadcombine::text {
namespace {

constexpr std::int32_t kMergedAway = -1;

// A priority queue of candidate merges, ordered by rank and then position. Candidates of one rank
// nearly always arrive in order, so beyond a small heap they go into one FIFO queue for each rank,
// and a run of any length takes linear time.
class MergeQueue {
 public:
  using Entry = std::pair<std::uint32_t, std::uint32_t>;

  void Push(std::uint32_t rank, std::uint32_t at) {
    constexpr std::size_t kSmallHeap = 1024;
    if (heap_.size() >= kSmallHeap) {
      std::deque<std::uint32_t>& queue = queues_[rank];
      if (queue.empty() || queue.back() <= at) return queue.push_back(at);
    }
    heap_.emplace(rank, at);
  }

  bool empty() const { return heap_.empty() && queues_.empty(); }

  Entry Pop() {
    if (const auto first = queues_.begin(); first != queues_.end()) {
      const Entry entry(first->first, first->second.front());
      if (heap_.empty() || entry < heap_.top()) {
        first->second.pop_front();
        if (first->second.empty()) queues_.erase(first);
        return entry;
      }
    }
    const Entry entry = heap_.top();
    heap_.pop();
    return entry;
  }

 private:
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> heap_;
  std::map<std::uint32_t, std::deque<std::uint32_t>> queues_;
};

// Hashes the first character of `text`, with few collisions within the byte-level alphabet.
std::uint8_t EdgeHash(std::string_view text) {
  unsigned hash = static_cast<std::uint8_t>(text[0]);
  for (std::size_t i = 1; i < text.size() && IsContinuation(text[i]); ++i)
    hash = hash * 64 + hash / 4 + static_cast<std::uint8_t>(text[i]);
  return hash;
}

}  // namespace

Merges::Merges(std::span<const std::int32_t> rows, const Lexicon& lexicon, bool are_concatenations)
    : edges_(lexicon.size()) {
  const std::size_t count = rows.size() / 3;
  if (lexicon.size() > kNoId || count >= kNoRank)
    ThrowOverLimit("BPE takes at most 2,097,151 tokens and 4,194,302 merges");
  if (std::ranges::any_of(rows, [&](std::uint32_t id) { return id >= lexicon.size(); }))
    ThrowMalformed("a merge has an id that is not in the vocabulary");

  // Cuckoo insertion rarely fails below half load. If it does, retry with other hash functions.
  for (int tries = 1; !TryBuildTable(rows); ++tries) {
    if (tries == 64) ThrowMalformed("the merges cannot be indexed");
    multipliers_ = {multipliers_[0] * multipliers_[1], multipliers_[0] * 0xD6E8FEB86659FD93};
  }

  for (std::int32_t id = 0; are_concatenations && id < std::ssize(edges_); ++id) {
    const std::string_view token = lexicon.TokenOf(id).value_or("");
    if (token.empty()) continue;
    std::size_t last = token.size() - 1;
    while (last > 0 && IsContinuation(token[last])) --last;
    edges_[id] = {EdgeHash(token), EdgeHash(token.substr(last))};
  }
  for (std::size_t i = 0; i < count; ++i) {
    may_merge_[BoundaryOf(rows[3 * i], rows[3 * i + 1])] = true;
    merged_ids_.push_back(rows[3 * i + 2]);
  }
}

// Cuckoo hashing: an entry takes one of its two slots, and the entry that it evicts moves to its
// other one. Of two merges of the same pair the later wins, as in `tokenizers`.
bool Merges::TryBuildTable(std::span<const std::int32_t> rows) {
  const std::size_t count = rows.size() / 3;
  constexpr std::uint64_t kEmpty = ~std::uint64_t{0};
  slots_.assign(std::bit_ceil(count * 9 / 4 + 16), kEmpty);
  shift_ = 64 - std::countr_zero(slots_.size());

  for (std::size_t rank = count; rank-- > 0;) {
    if (RankOf(rows[3 * rank], rows[3 * rank + 1]) != kNoRank) continue;
    std::uint64_t evicted = PairOf(rows[3 * rank], rows[3 * rank + 1]) << kRankBits | rank;
    std::size_t slot = SlotOf(evicted >> kRankBits, 0);
    for (int moves = 0; (evicted = std::exchange(slots_[slot], evicted)) != kEmpty; ++moves) {
      if (moves == 500) return false;
      slot ^= SlotOf(evicted >> kRankBits, 0) ^ SlotOf(evicted >> kRankBits, 1);
    }
  }
  return true;
}

// A slot that holds another pair leaves high bits set after the XOR, so kNoRank is smaller.
inline std::uint32_t Merges::RankOf(std::uint64_t pair) const {
  const std::uint64_t key = pair << kRankBits;
  return std::min(
      {slots_[SlotOf(pair, 0)] ^ key, slots_[SlotOf(pair, 1)] ^ key, std::uint64_t{kNoRank}});
}

// Merges up to 32 short runs, interleaved. Within one run each merge depends on the lookups of the
// previous one, so advancing many runs together without branches overlaps the cache misses.
template <std::size_t kMaxPieces>
class Merges::ShortRuns {
 public:
  explicit ShortRuns(const Merges& merges) : merges_(merges) {}

  // ranks[i] is the rank of pieces i and i + 1. At least kMaxPieces of them must be readable.
  void Add(std::span<Piece> pieces, const std::int32_t* ranks) {
    if (count_ == runs_.size()) Finish();
    Run& run = runs_[count_++];
    run.pieces = pieces.data();
    run.alive = ~std::uint64_t{0} >> (64 - pieces.size());
    const int last = static_cast<int>(pieces.size()) - 1;
    for (int i = 0; i < kSize; ++i) run.pairs[i] = ranks[i] * kSize + i;
    for (int i = 0; i < kSize; ++i) run.pairs[i] = i < last ? run.pairs[i] : kNone;
  }

  void Finish() {
    std::array<Run*, kInterleaved> active;
    for (std::size_t i = 0; i < count_; ++i) active[i] = &runs_[i];
    while (count_ > 0) {
      std::size_t kept = 0;
      for (Run* const run : std::span(active).first(count_)) {
        run->chosen = Lowest(*run);
        active[kept] = run;
        kept += run->chosen < kNone ? 1 : 0;
      }
      count_ = kept;
      const std::span runs = std::span(active).first(count_);
      for (Run* const run : runs) run->id = merges_.merged_ids_[run->chosen / kSize];
      for (Run* const run : runs) Merge(*run);
      for (Run* const run : runs) Rerank(*run);
    }
  }

 private:
  static constexpr int kSize = kMaxPieces;
  static constexpr std::uint32_t kNone = kNoRank * kSize;
  static constexpr std::size_t kInterleaved = 32;

  struct Run {
    std::array<std::uint32_t, kMaxPieces> pairs;  // rank * kSize + the left piece's position.
    Piece* pieces;
    std::uint64_t alive;  // A bit for each piece that has not been merged away.
    // The state of the current merge.
    std::uint32_t chosen;
    std::int32_t id;
    std::uint32_t before, removed;
    std::uint64_t pair_before, pair_after;
  };

  static std::int32_t Lowest(const Run& run) {
    using Four = std::int32_t __attribute__((vector_size(16)));
    const auto fours = std::bit_cast<std::array<Four, kMaxPieces / 4>>(run.pairs);
    Four low = fours[0];
    for (const Four& each : std::span(fours).subspan(1)) low = each < low ? each : low;
    return std::min(std::min(low[0], low[1]), std::min(low[2], low[3]));
  }

  // Applies the chosen merge. Where a neighbour is missing, the removed piece acts as a dummy one.
  void Merge(Run& run) const {
    const int at = static_cast<int>(run.chosen % kSize);
    const std::uint64_t above = ~std::uint64_t{1} << at;
    const int removed = std::countr_zero(run.alive & above);
    const std::uint64_t removed_bit = std::uint64_t{1} << removed;
    run.alive ^= removed_bit;
    const std::uint64_t later = run.alive & above, earlier = run.alive & ~(above >> 1 | above);
    const int after = std::countr_zero(later | (removed_bit & -std::uint64_t{later == 0}));
    const int before =
        63 - std::countl_zero(earlier | (removed_bit & -std::uint64_t{earlier == 0}));

    Piece* const pieces = run.pieces;
    pieces[at].id = run.id;
    pieces[at].end = pieces[removed].end;
    run.pair_before = PairOf(pieces[before].id, run.id);
    run.pair_after = PairOf(run.id, pieces[after].id | (-std::uint32_t{later == 0} & kNoId));
    merges_.Prefetch(run.pair_before);
    merges_.Prefetch(run.pair_after);
    pieces[removed].id = kMergedAway;
    run.before = before;
    run.removed = removed;
  }

  void Rerank(Run& run) const {
    const std::uint32_t at = run.chosen % kSize;
    run.pairs[at] = merges_.RankOf(run.pair_after) * kSize + at;
    run.pairs[run.before] = merges_.RankOf(run.pair_before) * kSize + run.before;
    run.pairs[run.removed] = kNone;
  }

  const Merges& merges_;
  std::array<Run, kInterleaved> runs_;
  std::size_t count_ = 0;
};

void Merges::Apply(Pieces& pieces) const {
  constexpr std::size_t kTiny = 4, kSmall = 16, kMedium = 64;
  Piece* const all = pieces.items.data();
  const std::size_t count = pieces.items.size();
  if (count == 0) return;
  std::int32_t* const ranks = pieces.ranks.Reserve(count + kMedium);
  for (std::size_t i = 0; i + 1 < count; ++i)
    ranks[i] = static_cast<std::int32_t>(RankOf(all[i].id, all[i + 1].id));
  std::fill_n(ranks + count - 1, kMedium, 0);

  // Split long words into runs, and merge each run by the method for its size.
  ShortRuns<kTiny> tiny(*this);
  ShortRuns<kSmall> small(*this);
  ShortRuns<kMedium> medium(*this);
  std::size_t begin = 0;
  for (const std::size_t word_end : pieces.ends.span()) {
    for (std::size_t end = 0; begin < word_end; begin = end) {
      end = word_end - begin <= kSmall ? word_end : begin + 1;
      while (end < word_end && MayMerge(all[end - 1].id, all[end].id)) ++end;
      const std::span run(all + begin, all + end);
      if (run.size() > kMedium) {
        MergeLong(run);
      } else if (run.size() > kSmall) {
        medium.Add(run, ranks + begin);
      } else if (run.size() > kTiny) {
        small.Add(run, ranks + begin);
      } else if (run.size() > 1) {
        tiny.Add(run, ranks + begin);
      }
    }
  }
  tiny.Finish();
  small.Finish();
  medium.Finish();

  // Compact the pieces. `ranks` is reused to map old positions to new ones.
  std::int32_t kept = 0;
  for (std::size_t i = 0; i < count; ++i) {
    ranks[i] = kept;
    const Piece piece = all[kept] = all[i];
    kept += piece.id != kMergedAway ? 1 : 0;
  }
  ranks[count] = kept;
  for (std::uint32_t& end : pieces.ends.span()) end = ranks[end];
  pieces.items.SetEnd(all + kept);
}

// The standard algorithm: a doubly linked list of pieces, and a priority queue with lazy deletion.
void Merges::MergeLong(std::span<Piece> run) const {
  const auto size = static_cast<std::uint32_t>(run.size());
  // A removed piece has no next. The first piece's previous is never read.
  std::vector<std::uint32_t> next(size), previous(size + 1);
  MergeQueue queue;
  const auto rank_at = [&](std::uint32_t at) {
    return next[at] < size ? RankOf(run[at].id, run[next[at]].id) : kNoRank;
  };
  const auto enqueue = [&](std::uint32_t at) {
    if (const std::uint32_t rank = rank_at(at); rank != kNoRank) queue.Push(rank, at);
  };
  for (std::uint32_t at = 0; at < size; ++at) {
    next[at] = at + 1;
    previous[at + 1] = at;
    enqueue(at);
  }

  while (!queue.empty()) {
    const auto [rank, at] = queue.Pop();
    if (rank_at(at) != rank) continue;
    const std::uint32_t removed = next[at];
    run[at] = {merged_ids_[rank], run[at].begin, run[removed].end};
    run[removed].id = kMergedAway;
    next[at] = std::exchange(next[removed], size);
    previous[next[at]] = at;
    if (at > 0) enqueue(previous[at]);
    enqueue(at);
  }
}

}  // namespace loadcombine::text
