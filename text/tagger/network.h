// A whole tagger: from the words of some sentences to their labels.
#pragma once

#include "text/tagger/layers.h"
#include "text/tagger/shapes.h"

namespace loadcombine::tagging {

class Network {
 public:
  // `words` is the vocabulary's size. Of that lexicon, `records` need hold only the trie.
  Network(TaggerKind kind, std::size_t layers, std::size_t words, Bundle records);

  TaggerKind kind() const { return kind_; }

  // Appends a sentence and a gap to `inputs`. Words must be non-empty UTF-8.
  void AddSentence(std::span<const std::string_view> words, std::vector<Input>& inputs) const;

  // Fills in the labels of those sentences, whose words are in `results` already.
  void Label(std::span<const Input> inputs, std::span<Tagged> results) const;

 private:
  std::int32_t IdOfWord(std::string_view word, std::string& lowered) const;

  TaggerKind kind_;
  Weights weights_;
  Trie words_;
  Lexicon labels_;
  Shapes shapes_;
  std::int32_t unknown_word_;
  Encoder encoder_;
  std::unique_ptr<Head> head_;
};

}  // namespace loadcombine::tagging
