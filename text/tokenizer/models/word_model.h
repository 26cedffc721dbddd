// The "model" of a tokenizer.json: from one word to its tokens.
#pragma once

#include <memory>

#include "loadcombine/tokenizer/encoding.h"
#include "loadcombine/vocab/unicode.h"
#include "text/json_value.h"
#include "text/lexicon.h"
#include "text/tokenizer/growing.h"

namespace loadcombine::text {

// The records that a model may read besides the lexicon: docs/stored-tokenizers.md.
inline constexpr const char* kMergesRecord = "merges";
inline constexpr const char* kScoresRecord = "scores";
inline constexpr const char* kSentencePieceRecord = "sentencepiece";

// Positions are bytes of the word.
struct Piece {
  std::int32_t id;
  std::uint32_t begin;
  std::uint32_t end;
};

// The pieces of some words. Reused from one call to the next.
struct Pieces {
  struct Path {
    double score;
    std::uint32_t from;
    std::int32_t id;
  };

  Growing<Piece> found;
  Growing<std::uint32_t> ends;  // Of each word in `found`.
  // For the models' own use.
  Growing<Path> paths;
  Growing<std::int32_t> ranks;

  void EndWord() { ends.Add(static_cast<std::uint32_t>(found.size())); }
  std::span<Piece> OfWord(std::size_t i) const {
    return {found.data() + (i == 0 ? 0 : ends[i - 1]), found.data() + ends[i]};
  }
  // A word that has no piece stays so.
  void ReplaceWord(std::size_t i, Piece only) {
    const std::span<Piece> old = OfWord(i);
    if (old.empty()) return;
    old[0] = only;
    if (old.size() > 1)
      found.SetEnd(std::copy(old.data() + old.size(), found.data() + found.size(), &old[1]));
    for (std::uint32_t& end : ends.span().subspan(i)) end -= old.size() - 1;
  }
};

class WordModel {
 public:
  virtual ~WordModel() = default;

  // Replaces what `pieces` held. No word is empty. Safe from several threads.
  void Encode(std::span<const std::string_view> words, Pieces& pieces) const {
    pieces.found.Clear();
    pieces.ends.Clear();
    for (const std::string_view word : words) {
      AddWord(word, pieces);
      pieces.EndWord();
    }
    Finish(pieces);
  }

  // Words that give the same ids as `words` of `text`, and are likelier to have come before. They
  // are `words` themselves, or lie in `parts`.
  virtual std::span<const Span> CommonParts(std::string_view /*text*/, std::span<const Span> words,
                                            Growing<Span>& /*parts*/) const {
    return words;
  }

 private:
  virtual void AddWord(std::string_view word, Pieces& pieces) const = 0;
  // For work that goes faster on many words at once.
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

// The id of the token that `name` holds.
inline std::int32_t IdNamedBy(const JsonValue& name, const Lexicon& lexicon) {
  const std::optional<std::int32_t> id = lexicon.IdOf(name.String());
  if (!id) name.Reject("is \"", Printable(name.String()), "\", which is not in the vocabulary");
  return *id;
}

}  // namespace loadcombine::text
