// Byte-pair encoding: splits a word into its initial symbols, which Merges then merges.
#include <functional>
#include <numeric>

#include "text/tokenizer/models/merges.h"
#include "text/tokenizer/models/word_model.h"
#include "text/tokenizer/steps/byte_level.h"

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
        ignores_merges_(parts.description["ignore_merges"].Bool(false)) {
    const JsonValue dropout = parts.description["dropout"];
    if (!dropout.is_null() && dropout.Number() != 0)
      dropout.RejectUnsupported("asks for random merges, which are for training and not supported");
    if (prefix_.size() + suffix_.size() > 64)
      ThrowOverLimit("the subword prefix and suffix are too long");
    // Looked up only when needed, because byte-level files name one that they do not have.
    unknown_name_ = parts.description["unk_token"].String("");

    for (int byte = 0; takes_bytes_ && byte < 256; ++byte) {
      const std::string encoded = ToByteAlphabet(std::string(1, static_cast<char>(byte)));
      for (const bool is_first : {false, true}) {
        for (const bool is_last : {false, true})
          byte_ids_[is_first][is_last][byte] = IdOf(encoded, is_first, is_last).value_or(-1);
      }
    }
    if (takes_bytes_ && prefix_.empty() && suffix_.empty() && !ignores_merges_) FindSplitPoints();
  }

  // In a script that the model barely covers, words are long and rare but their parts are common.
  // So split them where no merge can cross.
  std::span<const Span> SplitForCaching(std::string_view text, std::span<const Span> words,
                                        AppendBuffer<Span>& parts) const override {
    if (can_split_.empty()) return words;
    const auto* const bytes = reinterpret_cast<const std::uint8_t*>(text.data());
    const bool is_ascii =
        std::accumulate(bytes, bytes + text.size(), std::uint8_t{0}, std::bit_or<>()) < 0x80;
    if (is_ascii) return words;

    parts.Clear();
    for (auto [begin, end] : words) {
      Span* out = parts.Reserve(end - begin);
      for (std::uint32_t at = bytes[end - 1] < 0x80 ? end : begin + 1; at < end; ++at) {
        const bool splits = can_split_[bytes[at - 1]][bytes[at]];
        *out = {begin, at};
        out += splits ? 1 : 0;
        begin = splits ? at : begin;
      }
      *out = {begin, end};
      parts.SetEnd(out + 1);
    }
    return parts.span();
  }

  void AddWord(std::string_view word, Pieces& pieces) const override {
    AppendBuffer<Piece>& items = pieces.items;
    if (ignores_merges_) {
      if (const auto id = lexicon_.IdOf(takes_bytes_ ? ToByteAlphabet(word) : std::string(word)))
        return items.Add({*id, 0, static_cast<std::uint32_t>(word.size())});
    }
    if (!takes_bytes_) return AddCharacterSymbols(word, items);
    if (AddByteSymbols(word, items)) return;

    // Some byte has no token. Take the general path, and map its offsets back to bytes.
    const std::size_t first = items.size();
    const std::string encoded = ToByteAlphabet(word);
    AddCharacterSymbols(encoded, items);
    CodePointCounter counter(encoded);
    for (Piece& piece : items.span().subspan(first)) {
      piece.begin = counter.At(piece.begin + 1) - 1;
      piece.end = counter.At(piece.end);
    }
  }

  void Finish(Pieces& pieces) const override { merges_.Apply(pieces); }

 private:
  // Splits only before a non-ASCII character: smaller parts cost more lookups than they save.
  void FindSplitPoints() {
    const auto& ids = byte_ids_[0][0];
    can_split_.resize(256);
    for (int left = 0; left < 256; ++left) {
      for (int right = 0xC0; right < 256; ++right)
        can_split_[left][right] =
            ids[left] >= 0 && ids[right] >= 0 && !merges_.MayMerge(ids[left], ids[right]);
    }
  }

  std::optional<std::int32_t> IdOf(std::string_view character, bool is_first, bool is_last) const {
    if (prefix_.empty() && (suffix_.empty() || !is_last)) return lexicon_.IdOf(character);
    return lexicon_.IdOf(WithAffixes(character, is_first, is_last));
  }

  std::string WithAffixes(std::string_view character, bool is_first, bool is_last) const {
    return Cat(is_first ? "" : prefix_, character, is_last ? suffix_ : "");
  }

  // Returns false, and adds nothing, if a byte has no token.
  bool AddByteSymbols(std::string_view word, AppendBuffer<Piece>& items) const {
    const auto size = static_cast<std::uint32_t>(word.size());
    Piece* const out = items.Reserve(size);
    std::int32_t any = 0;
    for (std::uint32_t i = 0; i < size; ++i) {
      out[i] = {byte_ids_[i == 0][i + 1 == size][static_cast<std::uint8_t>(word[i])], i, i + 1};
      any |= out[i].id;
    }
    if (any >= 0) items.SetEnd(out + size);
    return any >= 0;
  }

  // Matches two quirks of `tokenizers`. Offsets are sums of lengths, so they lag after a character
  // that is dropped because there is no unknown token. A pending unknown token is emitted only
  // before the next character that is in the vocabulary.
  void AddCharacterSymbols(std::string_view word, AppendBuffer<Piece>& items) const {
    std::uint32_t position = 0, unknown_bytes = 0;
    const auto add = [&](std::int32_t id, std::uint32_t bytes) {
      const auto size = static_cast<std::uint32_t>(word.size());
      const std::uint32_t begin = std::min(position, size - 1);
      position += bytes;
      items.Add({id, begin, std::min(position, size)});
    };
    const auto flush_unknown = [&] {
      if (unknown_bytes > 0) add(UnknownId(), std::exchange(unknown_bytes, 0));
    };

    for (std::size_t at = 0; at < word.size();) {
      const std::string_view character = word.substr(at, CharacterAt(word, at).bytes);
      const bool is_first = at == 0, is_last = at + character.size() == word.size();
      at += character.size();
      if (const std::optional<std::int32_t> id = IdOf(character, is_first, is_last)) {
        flush_unknown();
        add(*id, character.size());
      } else if (const std::string bytes = WithAffixes(character, is_first, is_last);
                 fallback_.CanEncode(bytes)) {
        for (const char byte : bytes) add(fallback_.IdOf(byte), 1);
      } else if (!unknown_name_.empty()) {
        if (!fuses_unknown_) flush_unknown();
        unknown_bytes += character.size();
      }
    }
    flush_unknown();
  }

  std::int32_t UnknownId() const {
    const std::optional<std::int32_t> id = lexicon_.IdOf(unknown_name_);
    if (!id)
      ThrowMalformed("the unknown token, ", Printable(unknown_name_), ", is not in the vocabulary");
    return *id;
  }

  const Lexicon& lexicon_;
  std::string prefix_, suffix_, unknown_name_;
  Merges merges_;
  ByteFallback fallback_;
  std::int32_t byte_ids_[2][2][256] = {};  // By [is_first][is_last][byte]. -1 for none.
  // By [left byte][right byte]. Empty if ids depend on where a word starts or ends.
  std::vector<std::array<bool, 256>> can_split_;
  bool takes_bytes_, fuses_unknown_, ignores_merges_;
};

}  // namespace

std::unique_ptr<WordModel> MakeBpe(const ModelParts& parts) { return std::make_unique<Bpe>(parts); }

}  // namespace loadcombine::text
