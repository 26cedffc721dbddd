// SentencePiece's character map, which tokenizer.json calls Precompiled.
#pragma once

#include <array>

#include "text/tokenizer/steps/editor.h"
#include "text/trie.h"

namespace loadcombine::text {

class CharacterMap {
 public:
  // Validates `stored`: the trie's size in bytes, the trie, and NUL-terminated replacements.
  explicit CharacterMap(std::string_view stored);
  CharacterMap(const CharacterMap&) = delete;
  CharacterMap& operator=(const CharacterMap&) = delete;

  // Follows `tokenizers`, which differs from SentencePiece: a grapheme of under six bytes is
  // replaced whole by its shortest match, and otherwise each character is looked up alone.
  Text Apply(Text text, Editors& editors) const;

 private:
  struct Change {
    std::size_t begin;
    std::size_t end;
    std::string_view replacement;
  };

  // The first change from `at` on, or one that begins at the text's end. `boundary` is a grapheme
  // boundary at or before `at`, and is advanced.
  Change NextChange(std::string_view text, std::size_t at, std::size_t& boundary) const;
  Trie::Match ShortestMatch(std::string_view text) const;

  std::vector<std::uint32_t> units_;
  std::string replacements_;
  Trie trie_;
  std::array<bool, 256> stays_before_ascii_{};
};

}  // namespace loadcombine::text
