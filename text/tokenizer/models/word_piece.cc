// WordPiece, which matches the longest token first, and WordLevel, which looks up whole words.
#include "text/tokenizer/models/word_model.h"
#include "vocab/utf8.h"

namespace loadcombine::text {
namespace {

class WordPiece final : public WordModel {
 public:
  explicit WordPiece(const ModelParts& parts)
      : root_(parts.lexicon.trie().root()),
        continuation_(
            Trie::Walk(root_, parts.description["continuing_subword_prefix"].String("##"))),
        unknown_(RequiredTokenId(parts.description["unk_token"], parts.lexicon)),
        max_characters_(parts.description["max_input_chars_per_word"].Count(100)),
        longest_token_(parts.lexicon.longest_token()) {}

  void AddWord(std::string_view word, Pieces& pieces) const override {
    const auto size = static_cast<std::uint32_t>(word.size());
    std::uint32_t at = 0;
    if (size <= max_characters_ || CountCharacters(word) <= max_characters_) {
      Piece* out = pieces.items.Reserve(size);
      for (std::optional<Trie::Node> start = root_; start && at < size; start = continuation_) {
        const Trie::Match match = Trie::LongestMatch(*start, word.substr(at, longest_token_));
        if (match.bytes == 0) break;
        const std::uint32_t end = at + match.bytes;
        *out++ = {static_cast<std::int32_t>(match.value), std::exchange(at, end), end};
      }
      if (at == size) return pieces.items.SetEnd(out);
    }
    pieces.items.Add({unknown_, 0, size});
  }

 private:
  Trie::Node root_;
  std::optional<Trie::Node> continuation_;  // The trie's node for "##".
  std::int32_t unknown_;
  std::size_t max_characters_;
  std::size_t longest_token_;
};

class WordLevel final : public WordModel {
 public:
  explicit WordLevel(const ModelParts& parts)
      : lexicon_(parts.lexicon),
        unknown_(RequiredTokenId(parts.description["unk_token"], lexicon_)) {}

  void AddWord(std::string_view word, Pieces& pieces) const override {
    pieces.items.Add(
        {lexicon_.IdOf(word).value_or(unknown_), 0, static_cast<std::uint32_t>(word.size())});
  }

 private:
  const Lexicon& lexicon_;
  std::int32_t unknown_;
};

}  // namespace

std::unique_ptr<WordModel> MakeWordPiece(const ModelParts& parts) {
  return std::make_unique<WordPiece>(parts);
}

std::unique_ptr<WordModel> MakeWordLevel(const ModelParts& parts) {
  return std::make_unique<WordLevel>(parts);
}

}  // namespace loadcombine::text
