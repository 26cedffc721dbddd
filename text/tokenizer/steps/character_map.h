// SentencePiece's character map, which tokenizer.json calls Precompiled.
#pragma once

#include <array>

#include "text/tokenizer/steps/editor.h"
#include "text/trie.h"

namespace loadcombine::text {

class CharacterMap {
 public:
  // The trie's size in bytes, the trie, and replacements that end in NUL. Refuses any damage.
  explicit CharacterMap(std::string_view stored);
  CharacterMap(const CharacterMap&) = delete;
  CharacterMap& operator=(const CharacterMap&) = delete;

  // By the rule of `tokenizers`, which is not SentencePiece's own: a grapheme of under six bytes is
  // replaced whole by its shortest match, and otherwise each character is looked up alone.
  Text Apply(Text text, Editors& editors) const;

 private:
  struct Change {
    std::size_t begin;
    std::size_t end;
    std::string_view replacement;
  };

  // The next from `at` on, or one that begins at the end. `boundary` is a start of a grapheme that
  // is not after `at`, and is moved along.
  Change NextChange(std::string_view text, std::size_t at, std::size_t& boundary) const;
  Trie::Match ShortestMatch(std::string_view text) const;

  std::vector<std::uint32_t> units_;
  std::string replacements_;
  Trie trie_;
  std::array<bool, 256> stays_before_ascii_{};
};

}  // namespace loadcombine::text
