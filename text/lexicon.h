// Tokens and their ids, stored so that both directions are ready at once.
#pragma once

#include "text/bundle.h"

namespace loadcombine {

// Three records: the vocabulary `name`, `name`_trie, and `name`_sum, which ties the two together.
class Lexicon {
 public:
  // Tokens must be UTF-8. One that is there twice is found under its last id.
  static void Put(std::span<const Vocab::Token> tokens, const std::string& name,
                  const Limits& limits, Bundle& bundle);
  static void Put(const Vocab& vocab, const std::string& name, const Limits& limits,
                  Bundle& bundle);

  // Keeps alive what it needs of `bundle`.
  Lexicon(const Bundle& bundle, const std::string& name);

  // For a reader that needs only the trie: the vocabulary's header has its block sums.
  static void CheckIsCurrent(const Bundle& bundle, const std::string& name,
                             std::span<const std::uint64_t> block_sums);

  // The highest id that a list of so many tokens may use, so that gaps cannot cost much memory.
  static std::size_t HighestIdFor(std::size_t tokens) { return 2 * tokens + (1 << 16); }

  // One more than the highest id.
  std::size_t size() const { return starts_.size(); }
  std::size_t longest_token() const { return longest_token_; }
  const Trie& trie() const { return trie_; }

  std::optional<std::int32_t> IdOf(std::string_view token) const {
    const std::optional<std::uint32_t> id = trie_.Find(token);
    return id ? std::optional(static_cast<std::int32_t>(*id)) : std::nullopt;
  }
  std::optional<std::string_view> TokenOf(std::int64_t id) const;

 private:
  Trie Index(const Bundle& bundle, const std::string& name);

  Buffer kept_entries_, kept_units_;
  std::string_view entries_;
  std::vector<std::uint32_t> starts_;  // Of each id's token in `entries_`, or 0 in a gap.
  std::size_t longest_token_ = 0;
  Trie trie_;
};

}  // namespace loadcombine
