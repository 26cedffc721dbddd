// The "model" of a tokenizer.json: from one word to its tokens.
#pragma once

#include <absl/strings/str_format.h>

#include <array>
#include <memory>

#include "loadcombine/tokenizer/encoding.h"
#include "loadcombine/vocab/unicode.h"
#include "text/json_value.h"
#include "text/lexicon.h"
#include "text/tokenizer/append_buffer.h"

namespace loadcombine::text {

// The records that a model may read besides the lexicon: docs/internals/file-format.md.
inline constexpr const char* kMergesRecord = "merges";
inline constexpr const char* kScoresRecord = "scores";
inline constexpr const char* kSentencePieceRecord = "sentencepiece";

// A token, with its byte offsets in the word.
struct Piece {
  std::int32_t id;
  std::uint32_t begin;
  std::uint32_t end;
};

// The pieces of a batch of words. Reused across calls.
struct Pieces {
  struct Path {
    double score;
    std::uint32_t from;
    std::int32_t id;
  };

  AppendBuffer<Piece> items;
  AppendBuffer<std::uint32_t> ends;  // Where each word ends in `items`.
  // Scratch space for Unigram and BPE.
  AppendBuffer<Path> paths;
  AppendBuffer<std::int32_t> ranks;

  void EndWord() { ends.Add(static_cast<std::uint32_t>(items.size())); }
  std::span<Piece> OfWord(std::size_t i) const {
    return {items.data() + (i == 0 ? 0 : ends[i - 1]), items.data() + ends[i]};
  }
  // Replaces a word's pieces with one. A word with no pieces is left alone.
  void ReplaceWord(std::size_t i, Piece only) {
    const std::span<Piece> old = OfWord(i);
    if (old.empty()) return;
    old[0] = only;
    if (old.size() > 1)
      items.SetEnd(std::copy(old.data() + old.size(), items.data() + items.size(), &old[1]));
    for (std::uint32_t& end : ends.span().subspan(i)) end -= old.size() - 1;
  }
};

class WordModel {
 public:
  virtual ~WordModel() = default;

  // Overwrites `pieces`. No word may be empty. Thread-safe.
  void Encode(std::span<const std::string_view> words, Pieces& pieces) const {
    pieces.items.Clear();
    pieces.ends.Clear();
    for (const std::string_view word : words) {
      AddWord(word, pieces);
      pieces.EndWord();
    }
    Finish(pieces);
  }

  // Optionally splits `words` into shorter ones that give the same ids and hit the cache more
  // often. Returns `words` itself, or a view of `parts`.
  virtual std::span<const Span> SplitForCaching(std::string_view /*text*/,
                                                std::span<const Span> words,
                                                AppendBuffer<Span>& /*parts*/) const {
    return words;
  }

 private:
  virtual void AddWord(std::string_view word, Pieces& pieces) const = 0;
  // Runs once after all AddWord calls, for work that is faster in a batch.
  virtual void Finish(Pieces& /*pieces*/) const {}
};

// A model borrows the lexicon and the bundle.
struct ModelParts {
  const JsonValue& description;
  const Lexicon& lexicon;
  const Bundle& bundle;
  // For BPE: words are raw bytes, and tokens are in the byte-level alphabet.
  bool takes_bytes;
};

std::unique_ptr<WordModel> MakeWordPiece(const ModelParts& parts);
std::unique_ptr<WordModel> MakeWordLevel(const ModelParts& parts);
std::unique_ptr<WordModel> MakeBpe(const ModelParts& parts);
std::unique_ptr<WordModel> MakeUnigram(const ModelParts& parts);
std::unique_ptr<WordModel> MakeSentencePiece(const ModelParts& parts);

// The id of the token that the string `name` gives. Throws if there is none.
inline std::int32_t RequiredTokenId(const JsonValue& name, const Lexicon& lexicon) {
  const std::optional<std::int32_t> id = lexicon.IdOf(name.String());
  if (!id) name.Reject("is \"", Printable(name.String()), "\", which is not in the vocabulary");
  return *id;
}

// The tokens <0x00> to <0xFF>, which encode text that has no other token.
class ByteFallback {
 public:
  ByteFallback(const Lexicon& lexicon, bool is_on) {
    for (std::size_t byte = 0; byte < ids_.size(); ++byte)
      ids_[byte] = is_on ? lexicon.IdOf(absl::StrFormat("<0x%02X>", byte)).value_or(-1) : -1;
  }

  bool CanEncode(std::string_view bytes) const {
    return std::ranges::all_of(bytes, [this](char byte) { return IdOf(byte) >= 0; });
  }
  std::int32_t IdOf(char byte) const { return ids_[static_cast<std::uint8_t>(byte)]; }

 private:
  std::array<std::int32_t, 256> ids_;
};

}  // namespace loadcombine::text
