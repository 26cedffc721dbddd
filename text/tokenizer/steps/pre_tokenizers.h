// The "pre_tokenizer" of a tokenizer.json: splits a text into the words that the model sees.
#pragma once

#include "text/json_value.h"
#include "text/tokenizer/steps/editor.h"

namespace loadcombine::text {

// Reused across texts.
struct Words {
  Text text;
  AppendBuffer<Span> spans;     // In `text`, in order, and none empty.
  AppendBuffer<Span> previous;  // The previous step's `spans`.
  Editors editors;
  std::uint32_t first_origin = 0;  // Where the caller's text starts, once it has been cleaned.
};

// Reads words.previous, and fills words.spans.
using SplitStep = std::function<void(Words&)>;

class PreTokenizer {
 public:
  // With `model_takes_bytes`, a final ByteLevel leaves the mapping to its alphabet to the model.
  PreTokenizer(const JsonValue& description, bool model_takes_bytes);

  // `text` is not empty.
  void Split(Text text, Words& words) const;

  // Whether the words are raw bytes that stand for characters of the byte-level alphabet.
  bool outputs_bytes() const { return outputs_bytes_; }
  // Whether Split needs a text with origins, to tell which word came first.
  bool needs_origins() const { return needs_origins_; }

 private:
  void Add(const JsonValue& description);

  std::vector<SplitStep> steps_;
  bool outputs_bytes_ = false;
  bool needs_origins_ = false;
};

// Vectorised forms of the three most common splits. Each appends the words in `within` to `words`.

// Splits at white space.
void ScanWhitespace(std::string_view text, Span within, AppendBuffer<Span>& words);

// Also isolates each punctuation mark.
void ScanBert(std::string_view text, Span within, AppendBuffer<Span>& words);

// The matches of 's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
void ScanGpt2(std::string_view text, Span within, AppendBuffer<Span>& words);

}  // namespace loadcombine::text
