#include "tokenizer/models/merges.h"

#include <bit>
#include <deque>
#include <queue>

#include "vocab/utf8.h"

namespace loadcombine::text {
namespace {

// Up to this many pieces, looking at every pair for the lowest rank beats keeping a queue.
constexpr std::size_t kShortRun = 64;

// The pairs of a long run by rank and then position. Pairs of one rank nearly always come in order,
// so beyond a small heap they go in plain queues, and a run of any length takes linear time.
class Agenda {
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

// Keeps the byte-level alphabet's 256 characters apart, nearly.
std::uint8_t EdgeHash(char32_t point) { return point < 0x121 ? point : point + 0x5E; }

}  // namespace

Merges::Merges(std::span<const std::int32_t> rows, const Lexicon& lexicon, bool are_concatenations)
    : rows_(rows), edges_(lexicon.size()) {
  const std::size_t count = rows.size() / 3;
  if (lexicon.size() >= 1U << kIdBits || count >= kNoRank)
    Refuse("BPE takes at most 2,097,151 tokens and 4,194,302 merges");
  if (std::ranges::any_of(rows, [&](std::uint32_t id) { return id >= lexicon.size(); }))
    Refuse("a merge has an id that is not in the vocabulary");
  // With under half of the slots in use, a failure is rare.
  for (int tries = 1; !TryToIndex(count); ++tries) {
    if (tries == 64) Refuse("the merges cannot be indexed");
    multipliers_ = {multipliers_[0] * multipliers_[1], multipliers_[0] * 0xD6E8FEB86659FD93};
  }

  for (std::int32_t id = 0; are_concatenations && id < std::ssize(edges_); ++id) {
    const std::string_view token = lexicon.TokenOf(id).value_or("");
    if (token.empty() || FindInvalidUtf8(token)) continue;
    edges_[id] = {EdgeHash(CharacterAt(token, 0).point),
                  EdgeHash(CharacterBefore(token, token.size()).point)};
  }
  for (std::size_t i = 0; i < count; ++i) is_seam_[SeamOf(rows[3 * i], rows[3 * i + 1])] = true;
}

// Of two merges of one pair the later counts, as in `tokenizers`.
bool Merges::TryToIndex(std::size_t count) {
  constexpr std::uint64_t kEmpty = ~std::uint64_t{0};
  slots_.assign(std::bit_ceil(count * 9 / 4 + 16), kEmpty);
  shift_ = 64 - std::countr_zero(slots_.size());
  for (std::size_t rank = count; rank-- > 0;) {
    if (RankOf(rows_[3 * rank], rows_[3 * rank + 1]) != kNoRank) continue;
    std::uint64_t homeless = PairOf(rows_[3 * rank], rows_[3 * rank + 1]) << kRankBits | rank;
    std::size_t slot = SlotOf(homeless >> kRankBits, 0);
    for (int moves = 0; (homeless = std::exchange(slots_[slot], homeless)) != kEmpty; ++moves) {
      if (moves == 500) return false;
      slot ^= SlotOf(homeless >> kRankBits, 0) ^ SlotOf(homeless >> kRankBits, 1);
    }
  }
  return true;
}

// A slot of another pair leaves high bits set, and so loses to kNoRank.
inline std::uint32_t Merges::RankOf(std::int32_t left, std::int32_t right) const {
  const std::uint64_t pair = PairOf(left, right), key = pair << kRankBits;
  return std::min(
      {slots_[SlotOf(pair, 0)] ^ key, slots_[SlotOf(pair, 1)] ^ key, std::uint64_t{kNoRank}});
}

void Merges::Apply(Growing<Piece>& pieces) const {
  const std::span<Piece> all = pieces.span();
  Piece* out = all.data();
  for (std::size_t begin = 0, end = 1; begin < all.size(); begin = end++) {
    while (end < all.size() && is_seam_[SeamOf(all[end - 1].id, all[end].id)]) ++end;
    const std::span<Piece> run = all.subspan(begin, end - begin);
    if (run.size() == 1) {
      *out++ = run[0];
    } else {
      out = run.size() <= kShortRun ? MergeShort(run, out) : MergeLong(run, out);
    }
  }
  pieces.SetEnd(out);
}

Piece* Merges::MergeShort(std::span<Piece> run, Piece* out) const {
  // A rank above the position of the pair's left piece.
  constexpr std::uint32_t kNone = kNoRank * kShortRun;
  std::array<std::uint32_t, kShortRun> pairs;
  const std::size_t last = run.size() - 1;
  for (std::size_t i = 0; i < last; ++i)
    pairs[i] = RankOf(run[i].id, run[i + 1].id) * kShortRun + i;
  std::uint64_t alive = ~std::uint64_t{0} >> (kShortRun - run.size());
  while (true) {
    std::uint32_t lowest = kNone;
    for (std::size_t i = 0; i < last; ++i) lowest = std::min(lowest, pairs[i]);
    if (lowest == kNone) break;
    const std::size_t at = lowest % kShortRun;
    const std::size_t gone = std::countr_zero(alive & ~std::uint64_t{1} << at);
    alive ^= std::uint64_t{1} << gone;
    const std::int32_t id = run[at].id = JoinedId(lowest / kShortRun);
    run[at].end = run[gone].end;
    pairs[at] = pairs[gone] = kNone;
    if (const std::uint64_t after = alive & ~std::uint64_t{1} << at; after != 0)
      pairs[at] = RankOf(id, run[std::countr_zero(after)].id) * kShortRun + at;
    if (at > 0) {
      const std::size_t before = std::bit_width(alive & ~(~std::uint64_t{0} << at)) - 1;
      pairs[before] = RankOf(run[before].id, id) * kShortRun + before;
    }
  }
  for (; alive != 0; alive &= alive - 1) *out++ = run[std::countr_zero(alive)];
  return out;
}

Piece* Merges::MergeLong(std::span<Piece> run, Piece* out) const {
  const auto size = static_cast<std::uint32_t>(run.size());
  // A piece that is gone has no next. The first one's previous is never read.
  std::vector<std::uint32_t> next(size), previous(size + 1);
  Agenda agenda;
  const auto rank_at = [&](std::uint32_t at) {
    return next[at] < size ? RankOf(run[at].id, run[next[at]].id) : kNoRank;
  };
  const auto offer = [&](std::uint32_t at) {
    if (const std::uint32_t rank = rank_at(at); rank != kNoRank) agenda.Push(rank, at);
  };
  for (std::uint32_t at = 0; at < size; ++at) {
    next[at] = at + 1;
    previous[at + 1] = at;
    offer(at);
  }
  while (!agenda.empty()) {
    const auto [rank, at] = agenda.Pop();
    if (rank_at(at) != rank) continue;
    const std::uint32_t gone = next[at];
    run[at] = {JoinedId(rank), run[at].begin, run[gone].end};
    next[at] = std::exchange(next[gone], size);
    previous[next[at]] = at;
    if (at > 0) offer(previous[at]);
    offer(at);
  }
  for (std::uint32_t at = 0; at < size; at = next[at]) *out++ = run[at];
  return out;
}

}  // namespace loadcombine::text
