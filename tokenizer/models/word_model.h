// The "model" of a tokenizer.json: from one word to its tokens.
#pragma once

#include <memory>

#include "convert/json_value.h"
#include "convert/lexicon.h"
#include "loadcombine/vocab/unicode.h"
#include "tokenizer/growing.h"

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

// Reused from one word to the next.
struct Pieces {
  struct Path {
    double score;
    std::uint32_t from;
    std::int32_t id;
  };

  Growing<Piece> found;
  Growing<Path> paths;
};

class WordModel {
 public:
  virtual ~WordModel() = default;

  // Adds to `pieces.found`, which is empty. `word` is not. Safe from several threads.
  virtual void Encode(std::string_view word, Pieces& pieces) const = 0;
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
