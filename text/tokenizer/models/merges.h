// The BPE merge loop: repeatedly merges the adjacent pair with the lowest rank, leftmost first.
#pragma once

#include <bitset>

#include "text/tokenizer/models/word_model.h"

namespace loadcombine::text {

class Merges {
 public:
  // `rows` hold the left, right and merged ids of each merge, in rank order. `are_concatenations`
  // means that a merged token is exactly its two parts, with no subword prefix removed.
  Merges(std::span<const std::int32_t> rows, const Lexicon& lexicon, bool are_concatenations);

  // Merges each word's pieces in place.
  void Apply(Pieces& pieces) const;

  // False if no merge joins the last character of `left` to the first character of `right`.
  bool MayMerge(std::int32_t left, std::int32_t right) const {
    return may_merge_[BoundaryOf(left, right)];
  }

 private:
  static constexpr int kIdBits = 21, kRankBits = 22;
  static constexpr std::uint32_t kNoId = (1U << kIdBits) - 1, kNoRank = (1U << kRankBits) - 1;

  // Hashes of a token's first and last characters.
  struct Edges {
    std::uint8_t first = 0, last = 0;
  };

  bool TryBuildTable(std::span<const std::int32_t> rows);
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
  std::size_t BoundaryOf(std::int32_t left, std::int32_t right) const {
    return edges_[left].last << 8 | edges_[right].first;
  }

  // A run is a sequence of pieces that is merged independently. These two set the id of a piece to
  // -1 when it is merged into its left neighbour.
  template <std::size_t kMaxPieces>
  class ShortRuns;
  void MergeLong(std::span<Piece> run) const;

  std::vector<std::int32_t> merged_ids_;  // By rank.
  // A cuckoo hash table from pair to rank, so that a lookup is two loads and no branch.
  std::vector<std::uint64_t> slots_;
  std::array<std::uint64_t, 2> multipliers_ = {0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F};
  int shift_ = 0;
  // A filter of the character pairs that some merge joins. Splitting at all other pairs gives short
  // runs, even in a script that the model barely covers or in text that is not pre-tokenised.
  std::vector<Edges> edges_;
  std::bitset<1 << 16> may_merge_;
};

}  // namespace loadcombine::text
