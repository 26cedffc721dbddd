// Unigram: the division of a word whose tokens have the highest sum of scores.
#include <bit>
#include <cmath>

#include "text/tokenizer/models/byte_fallback.h"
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
        bytes_(lexicon_, parts.description["byte_fallback"].Bool(false)) {
    if (scores_.size() != lexicon_.size()) ThrowInvalid("there is not one score for each token");
    if (unknown_ >= std::ssize(scores_))
      parts.description["unk_id"].Reject("is not in the vocabulary");
    constexpr double kUnknownPenalty = 10;
    double lowest = HUGE_VAL;
    for (std::size_t id = 0; id < scores_.size(); ++id) lowest = std::min(lowest, ScoreOf(id));
    unknown_score_ = lowest - kUnknownPenalty;
  }

  void AddWord(std::string_view word, Pieces& pieces) const override {
    Pieces::Path* const best = pieces.paths.Room(word.size() + 1);
    FindBestPaths(word, best);
    const std::size_t first = pieces.found.size();
    for (auto end = static_cast<std::uint32_t>(word.size()); end > 0;) {
      std::uint32_t begin = best[end].from;
      if (best[end].id != unknown_) {
        pieces.found.Add({best[end].id, begin, end});
      } else {
        while (begin > 0 && best[begin].id == unknown_) begin = best[begin].from;
        AddUnknownBackwards(word, begin, end, pieces.found);
      }
      end = begin;
    }
    std::ranges::reverse(pieces.found.span().subspan(first));
  }

 private:
  static constexpr std::uint32_t kUnreached = ~0U;

  double ScoreOf(std::size_t id) const { return std::bit_cast<double>(scores_[id]); }

  // For each position, the last step of the best path to it. Of equal ones the first stays.
  void FindBestPaths(std::string_view word, Pieces::Path* best) const {
    std::fill_n(best, word.size() + 1, Pieces::Path{0, kUnreached, 0});
    for (std::uint32_t at = 0, next = 0; at < word.size(); at = next) {
      const auto offer = [at, base = best[at].score](Pieces::Path& to, double score, auto id) {
        if (to.from == kUnreached || base + score > to.score)
          to = {base + score, at, static_cast<std::int32_t>(id)};
      };
      next = at + CharacterAt(word, at).bytes;
      bool covers_character = false;
      const std::size_t stop = std::min(word.size(), at + lexicon_.longest_token());
      Trie::Node node = lexicon_.trie().root();
      for (std::size_t end = at; end < stop && node.Follow(word[end++]);) {
        if (!node.ends_key()) continue;
        offer(best[end], ScoreOf(node.value()), node.value());
        covers_character |= end == next;
      }
      if (!covers_character) offer(best[next], unknown_score_, unknown_);
    }
  }

  void AddUnknownBackwards(std::string_view word, std::uint32_t begin, std::uint32_t end,
                           Growing<Piece>& found) const {
    const std::string_view text = word.substr(begin, end - begin);
    if (bytes_.CanSpell(text) && !lexicon_.IdOf(text)) {
      for (std::size_t i = text.size(); i-- > 0;) found.Add({bytes_.IdOf(text[i]), begin, end});
    } else if (unknown_ >= 0) {
      found.Add({unknown_, begin, end});
    } else {
      ThrowInvalid("the vocabulary has no token for \"", Printable(text.substr(0, 40)),
                   "\", and no unknown token");
    }
  }

  const Lexicon& lexicon_;
  std::span<const std::int64_t> scores_;  // The bits of doubles.
  std::int32_t unknown_;                  // -1 for none.
  double unknown_score_ = 0;
  ByteFallback bytes_;
};

}  // namespace

std::unique_ptr<WordModel> MakeUnigram(const ModelParts& parts) {
  return std::make_unique<Unigram>(parts);
}

}  // namespace loadcombine::text
