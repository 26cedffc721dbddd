// BERT's WordPiece, and WordLevel, which is the same with no pieces.
#include "text/tokenizer/models/word_model.h"
#include "vocab/utf8.h"

namespace loadcombine::text {
namespace {

class WordPiece final : public WordModel {
 public:
  explicit WordPiece(const ModelParts& parts)
      : first_(parts.lexicon.trie().root()),
        later_(Trie::Walk(first_, parts.description["continuing_subword_prefix"].String("##"))),
        unknown_(IdNamedBy(parts.description["unk_token"], parts.lexicon)),
        most_characters_(parts.description["max_input_chars_per_word"].Count(100)),
        longest_token_(parts.lexicon.longest_token()) {}

  void AddWord(std::string_view word, Pieces& pieces) const override {
    const auto size = static_cast<std::uint32_t>(word.size());
    std::uint32_t at = 0;
    if (size <= most_characters_ || CountCharacters(word) <= most_characters_) {
      Piece* out = pieces.found.Room(size);
      for (std::optional<Trie::Node> start = first_; start && at < size; start = later_) {
        const Trie::Match match = Trie::Longest(*start, word.substr(at, longest_token_));
        if (match.bytes == 0) break;
        const std::uint32_t end = at + match.bytes;
        *out++ = {static_cast<std::int32_t>(match.value), std::exchange(at, end), end};
      }
      if (at == size) return pieces.found.SetEnd(out);
    }
    pieces.found.Add({unknown_, 0, size});
  }

 private:
  Trie::Node first_;
  std::optional<Trie::Node> later_;  // After the "##".
  std::int32_t unknown_;
  std::size_t most_characters_;
  std::size_t longest_token_;
};

class WordLevel final : public WordModel {
 public:
  explicit WordLevel(const ModelParts& parts)
      : lexicon_(parts.lexicon), unknown_(IdNamedBy(parts.description["unk_token"], lexicon_)) {}

  void AddWord(std::string_view word, Pieces& pieces) const override {
    pieces.found.Add(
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
