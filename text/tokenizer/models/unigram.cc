// The Unigram model: the segmentation of a word with the highest total score.
#include <bit>
#include <cmath>

#include "text/tokenizer/models/word_model.h"
#include "vocab/utf8.h"

namespace loadcombine::text {
namespace {

class Unigram final : public WordModel {
 public:
  explicit Unigram(const ModelParts& parts)
      : lexicon_(parts.lexicon),
        scores_(parts.bundle.Values<std::int64_t>(kScoresRecord)),
        unknown_(parts.description["unk_id"].Count(-1)),
        fallback_(lexicon_, parts.description["byte_fallback"].Bool(false)) {
    if (scores_.size() != lexicon_.size()) ThrowMalformed("there is not one score for each token");
    if (unknown_ >= std::ssize(scores_))
      parts.description["unk_id"].Reject("is not in the vocabulary");
    constexpr double kUnknownPenalty = 10;
    double lowest = HUGE_VAL;
    for (std::size_t id = 0; id < scores_.size(); ++id) lowest = std::min(lowest, ScoreOf(id));
    unknown_score_ = lowest - kUnknownPenalty;
  }

  void AddWord(std::string_view word, Pieces& pieces) const override {
    Pieces::Path* const best = pieces.paths.Reserve(word.size() + 1);
    FindBestPaths(word, best);

    // Backtrack from the end, fusing adjacent unknown pieces.
    const std::size_t first = pieces.items.size();
    for (auto end = static_cast<std::uint32_t>(word.size()); end > 0;) {
      std::uint32_t begin = best[end].from;
      if (best[end].id != unknown_) {
        pieces.items.Add({best[end].id, begin, end});
      } else {
        while (begin > 0 && best[begin].id == unknown_) begin = best[begin].from;
        AddUnknownReversed(word, begin, end, pieces.items);
      }
      end = begin;
    }
    std::ranges::reverse(pieces.items.span().subspan(first));
  }

 private:
  static constexpr std::uint32_t kUnreached = ~0U;

  double ScoreOf(std::size_t id) const { return std::bit_cast<double>(scores_[id]); }

  // Viterbi: stores the last step of the best path to each position. The first of equals wins.
  void FindBestPaths(std::string_view word, Pieces::Path* best) const {
    std::fill_n(best, word.size() + 1, Pieces::Path{0, kUnreached, 0});
    for (std::uint32_t at = 0, next = 0; at < word.size(); at = next) {
      const auto relax = [at, base = best[at].score](Pieces::Path& to, double score, auto id) {
        if (to.from == kUnreached || base + score > to.score)
          to = {base + score, at, static_cast<std::int32_t>(id)};
      };
      next = at + CharacterAt(word, at).bytes;
      bool covers_character = false;
      const std::size_t stop = std::min(word.size(), at + lexicon_.longest_token());
      Trie::Node node = lexicon_.trie().root();
      for (std::size_t end = at; end < stop && node.Follow(word[end++]);) {
        if (!node.ends_key()) continue;
        relax(best[end], ScoreOf(node.value()), node.value());
        covers_character |= end == next;
      }
      if (!covers_character) relax(best[next], unknown_score_, unknown_);
    }
  }

  void AddUnknownReversed(std::string_view word, std::uint32_t begin, std::uint32_t end,
                          AppendBuffer<Piece>& items) const {
    const std::string_view text = word.substr(begin, end - begin);
    if (fallback_.CanEncode(text) && !lexicon_.IdOf(text)) {
      for (std::size_t i = text.size(); i-- > 0;) items.Add({fallback_.IdOf(text[i]), begin, end});
    } else if (unknown_ >= 0) {
      items.Add({unknown_, begin, end});
    } else {
      ThrowInvalid("the vocabulary has no token for \"", Printable(text.substr(0, 40)),
                   "\", and no unknown token");
    }
  }

  const Lexicon& lexicon_;
  std::span<const std::int64_t> scores_;  // The bits of doubles.
  std::int32_t unknown_;                  // -1 for none.
  double unknown_score_ = 0;
  ByteFallback fallback_;
};

}  // namespace

std::unique_ptr<WordModel> MakeUnigram(const ModelParts& parts) {
  return std::make_unique<Unigram>(parts);
}

}  // namespace loadcombine::text
