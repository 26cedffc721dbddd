// A stored vocabulary that maps tokens to ids and back, with no hash table to build at load time.
#pragma once

#include "text/bundle.h"

namespace loadcombine {

// Three records: the vocabulary `name`, `name`_trie, and the checksum `name`_sum that ties them.
class Lexicon {
 public:
  // Tokens must be UTF-8. A duplicate token maps to its last id.
  static void Put(std::span<const Vocab::Token> tokens, const std::string& name,
                  const Limits& limits, Bundle& bundle);
  static void Put(const Vocab& vocab, const std::string& name, const Limits& limits,
                  Bundle& bundle);

  // Shares ownership of the records that it needs.
  Lexicon(const Bundle& bundle, const std::string& name);

  // Checks that the trie was built from the vocabulary with these block checksums. They are in the
  // record's header, so a reader that needs only the trie can skip the vocabulary.
  static void CheckTrieMatches(const Bundle& bundle, const std::string& name,
                               std::span<const std::uint64_t> block_sums);

  // The highest id allowed among this many tokens. It bounds the memory that gaps in the ids cost.
  static std::size_t MaxIdFor(std::size_t tokens) { return 2 * tokens + (1 << 16); }

  // One more than the highest id.
  std::size_t size() const { return offsets_.size(); }
  std::size_t longest_token() const { return longest_token_; }
  const Trie& trie() const { return trie_; }

  std::optional<std::int32_t> IdOf(std::string_view token) const {
    const std::optional<std::uint32_t> id = trie_.Find(token);
    return id ? std::optional(static_cast<std::int32_t>(*id)) : std::nullopt;
  }
  std::optional<std::string_view> TokenOf(std::int64_t id) const;

 private:
  Trie Index(const Bundle& bundle, const std::string& name);

  Buffer entries_owner_, trie_owner_;
  std::string_view entries_;
  std::vector<std::uint32_t> offsets_;  // By id: the token's offset in `entries_`, or 0 for a gap.
  std::size_t longest_token_ = 0;
  Trie trie_;
};

}  // namespace loadcombine
