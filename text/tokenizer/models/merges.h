// BPE's core: keeps joining the neighbours whose merge has the lowest rank, leftmost first.
#pragma once

#include <bitset>

#include "text/tokenizer/models/word_model.h"

namespace loadcombine::text {

class Merges {
 public:
  // `rows` hold a left id, a right id and the id of the two joined, by rank.
  // `are_concatenations` says that a joined token is spelt as its parts are, with nothing removed.
  Merges(std::span<const std::int32_t> rows, const Lexicon& lexicon, bool are_concatenations);

  // Within each word, in place.
  void Apply(Pieces& pieces) const;

  // False if no merge joins a token that ends as `left` does to one that starts as `right` does.
  bool MayMeet(std::int32_t left, std::int32_t right) const {
    return is_seam_[SeamOf(left, right)];
  }

 private:
  static constexpr int kIdBits = 21, kRankBits = 22;
  static constexpr std::uint32_t kNoId = (1U << kIdBits) - 1, kNoRank = (1U << kRankBits) - 1;

  // A hash of a token's first character, and one of its last.
  struct Edges {
    std::uint8_t first = 0, last = 0;
  };

  bool TryToIndex(std::span<const std::int32_t> rows);
  static std::uint64_t PairOf(std::uint64_t left, std::uint64_t right) {
    return left << kIdBits | right;
  }
  std::size_t SlotOf(std::uint64_t pair, int way) const {
    return pair * multipliers_[way] >> shift_;
  }
  void Prefetch(std::uint64_t pair) const {
    for (const int way : {0, 1}) __builtin_prefetch(&slots_[SlotOf(pair, way)]);
  }
  std::uint32_t RankOf(std::uint64_t pair) const;
  std::uint32_t RankOf(std::int32_t left, std::int32_t right) const {
    return RankOf(PairOf(left, right));
  }
  std::size_t SeamOf(std::int32_t left, std::int32_t right) const {
    return edges_[left].last << 8 | edges_[right].first;
  }

  // These two give id -1 to a piece that is joined to the one before it.
  template <std::size_t kMaxPieces>
  class ShortRuns;
  void MergeLong(std::span<Piece> run) const;

  std::vector<std::int32_t> joined_ids_;  // By rank.
  // A cuckoo table, so that a lookup is two loads and no branch. A slot is a pair and its rank.
  std::vector<std::uint64_t> slots_;
  std::array<std::uint64_t, 2> multipliers_ = {0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F};
  int shift_ = 0;
  // No merge can cross between characters that meet in none. Text in a script that the model
  // hardly knows falls into short runs there, and so does a text that is not split into words.
  std::vector<Edges> edges_;
  std::bitset<1 << 16> is_seam_;
};

}  // namespace loadcombine::text
