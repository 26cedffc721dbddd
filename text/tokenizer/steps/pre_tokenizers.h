// The "pre_tokenizer" of a tokenizer.json: cutting a text into the words that a model sees.
#pragma once

#include "text/json_value.h"
#include "text/tokenizer/steps/editor.h"

namespace loadcombine::text {

// Reused from one text to the next.
struct Words {
  Text text;
  Growing<Span> spans;      // In `text`, in order, and none empty.
  Growing<Span> undivided;  // What the step before left in `spans`.
  Editors editors;
  std::uint32_t first_origin = 0;  // Where the caller's text starts, once it has been cleaned.
};

class PreTokenizer {
 public:
  // With `model_takes_bytes`, a last ByteLevel leaves its spelling to the model.
  PreTokenizer(const JsonValue& description, bool model_takes_bytes);

  // `text` is not empty.
  void Split(Text text, Words& words) const;

  // Whether the words are raw bytes that stand for characters of the byte-level alphabet.
  bool gives_bytes() const { return gives_bytes_; }
  // Whether Split needs a text with origins, to tell which word came first.
  bool needs_origins() const { return needs_origins_; }

 private:
  // Reads words.undivided, and fills words.spans.
  using Step = std::function<void(Words&)>;

  void Add(const JsonValue& description);

  std::vector<Step> steps_;
  bool gives_bytes_ = false;
  bool needs_origins_ = false;
};

}  // namespace loadcombine::text
