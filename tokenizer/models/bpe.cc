// BPE: how a word is first spelt in tokens, before Merges joins them.
#include "tokenizer/models/byte_fallback.h"
#include "tokenizer/models/merges.h"
#include "tokenizer/steps/byte_level.h"

namespace loadcombine::text {
namespace {

class Bpe final : public WordModel {
 public:
  explicit Bpe(const ModelParts& parts)
      : lexicon_(parts.lexicon),
        prefix_(parts.description["continuing_subword_prefix"].String("")),
        suffix_(parts.description["end_of_word_suffix"].String("")),
        merges_(parts.bundle.Values<std::int32_t>(kMergesRecord), lexicon_, prefix_.empty()),
        fallback_(lexicon_, parts.description["byte_fallback"].Bool(false)),
        takes_bytes_(parts.takes_bytes),
        fuses_unknown_(parts.description["fuse_unk"].Bool(false)),
        prefers_whole_words_(parts.description["ignore_merges"].Bool(false)) {
    const JsonValue dropout = parts.description["dropout"];
    if (!dropout.is_null() && dropout.Number() != 0)
      dropout.Reject("asks for random merges, which are for training and not supported");
    if (prefix_.size() + suffix_.size() > 64) Refuse("the subword prefix and suffix are too long");
    // Byte-level files name one that they neither need nor have.
    unknown_name_ = parts.description["unk_token"].String("");
    for (int byte = 0; takes_bytes_ && byte < 256; ++byte) {
      const std::string spelt = InByteAlphabet(std::string(1, static_cast<char>(byte)));
      for (const bool is_first : {false, true}) {
        for (const bool is_last : {false, true})
          byte_ids_[is_first][is_last][byte] = IdOf(spelt, is_first, is_last).value_or(-1);
      }
    }
  }

  void AddWord(std::string_view word, Pieces& pieces) const override {
    Growing<Piece>& found = pieces.found;
    if (prefers_whole_words_) {
      if (const auto id = lexicon_.IdOf(takes_bytes_ ? InByteAlphabet(word) : std::string(word)))
        return found.Add({*id, 0, static_cast<std::uint32_t>(word.size())});
    }
    if (!takes_bytes_) return SpellCharacters(word, found);
    if (SpellBytes(word, found)) return;
    const std::size_t first = found.size();
    const std::string spelt = InByteAlphabet(word);
    SpellCharacters(spelt, found);
    CodePointCounter counter(spelt);
    for (Piece& piece : found.span().subspan(first)) {
      piece.begin = counter.At(piece.begin + 1) - 1;
      piece.end = counter.At(piece.end);
    }
  }

  void Finish(Pieces& pieces) const override { merges_.Apply(pieces); }

 private:
  std::optional<std::int32_t> IdOf(std::string_view character, bool is_first, bool is_last) const {
    if (prefix_.empty() && (suffix_.empty() || !is_last)) return lexicon_.IdOf(character);
    return lexicon_.IdOf(WithAffixes(character, is_first, is_last));
  }

  std::string WithAffixes(std::string_view character, bool is_first, bool is_last) const {
    return Cat(is_first ? "" : prefix_, character, is_last ? suffix_ : "");
  }

  // False, with nothing added, if a byte has no token.
  bool SpellBytes(std::string_view word, Growing<Piece>& found) const {
    const auto size = static_cast<std::uint32_t>(word.size());
    Piece* const out = found.Room(size);
    std::int32_t any = 0;
    for (std::uint32_t i = 0; i < size; ++i) {
      out[i] = {byte_ids_[i == 0][i + 1 == size][static_cast<std::uint8_t>(word[i])], i, i + 1};
      any |= out[i].id;
    }
    if (any >= 0) found.SetEnd(out + size);
    return any >= 0;
  }

  // As in `tokenizers`, positions are sums of lengths, so they lag after a character that is
  // dropped for want of an unknown token; and an unknown one waits for the next that is known.
  void SpellCharacters(std::string_view word, Growing<Piece>& found) const {
    std::uint32_t position = 0, unknown_bytes = 0;
    const auto add = [&](std::int32_t id, std::uint32_t bytes) {
      const auto most = static_cast<std::uint32_t>(word.size());
      const std::uint32_t begin = std::min(position, most - 1);
      position += bytes;
      found.Add({id, begin, std::min(position, most)});
    };
    const auto end_unknown = [&] {
      if (unknown_bytes > 0) add(UnknownId(), std::exchange(unknown_bytes, 0));
    };
    for (std::size_t at = 0; at < word.size();) {
      const std::string_view character = word.substr(at, CharacterAt(word, at).bytes);
      const bool is_first = at == 0, is_last = (at += character.size()) == word.size();
      if (const std::optional<std::int32_t> id = IdOf(character, is_first, is_last)) {
        end_unknown();
        add(*id, character.size());
      } else if (const std::string bytes = WithAffixes(character, is_first, is_last);
                 fallback_.CanSpell(bytes)) {
        for (const char byte : bytes) add(fallback_.IdOf(byte), 1);
      } else if (!unknown_name_.empty()) {
        if (!fuses_unknown_) end_unknown();
        unknown_bytes += character.size();
      }
    }
    end_unknown();
  }

  std::int32_t UnknownId() const {
    const std::optional<std::int32_t> id = lexicon_.IdOf(unknown_name_);
    if (!id) Refuse("the unknown token, ", Printable(unknown_name_), ", is not in the vocabulary");
    return *id;
  }

  const Lexicon& lexicon_;
  std::string prefix_, suffix_, unknown_name_;
  Merges merges_;
  ByteFallback fallback_;
  std::int32_t byte_ids_[2][2][256] = {};  // By whether it is first, and last. -1 for none.
  bool takes_bytes_, fuses_unknown_, prefers_whole_words_;
};

}  // namespace

std::unique_ptr<WordModel> MakeBpe(const ModelParts& parts) { return std::make_unique<Bpe>(parts); }

}  // namespace loadcombine::text
