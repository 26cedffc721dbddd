// Added tokens, which are extracted from a text before the model sees it.
#pragma once

#include <absl/functional/function_ref.h>

#include <array>
#include <map>

#include "convert/json/json.h"
#include "text/json_value.h"
#include "text/tokenizer/steps/editor.h"
#include "text/trie.h"

namespace loadcombine::text {

struct AddedToken {
  std::string content;
  std::int32_t id = 0;
  bool special = true;
  bool normalized = false;  // Matched after normalisation instead of before.
  bool single_word = false;
  bool lstrip = false;  // Also consumes the white space before it.
  bool rstrip = false;
  bool whole_word = false;  // Our extension for OpenCLIP: matches only a whole pre-token.

  // Does not read the id.
  static AddedToken Parse(const JsonValue& description);
  Json ToJson() const;
};

// Finds the leftmost-longest matches of a set of added tokens.
class TokenFinder {
 public:
  // The text to match and its token, both borrowed.
  using Entry = std::pair<std::string_view, const AddedToken*>;
  explicit TokenFinder(const std::vector<Entry>& entries = {});

  // Calls `visit(token, part)` for each part of `text` in order. `token` is null between matches.
  void Split(Text text, bool with_special,
             absl::FunctionRef<void(const AddedToken*, Text)> visit) const;

  const AddedToken* FindWhole(std::string_view word) const;
  bool empty() const { return tokens_.empty(); }

 private:
  std::size_t NextCandidate(std::string_view text, std::size_t at) const;

  std::vector<const AddedToken*> tokens_;
  std::shared_ptr<const std::vector<std::uint32_t>> units_;
  std::optional<Trie> trie_;
  std::array<bool, 256> is_first_byte_{};
  std::optional<char> only_first_byte_;
};

class AddedTokens {
 public:
  AddedTokens(std::vector<AddedToken> tokens, std::span<const TextStep> normalizer);
  AddedTokens(const AddedTokens&) = delete;
  AddedTokens& operator=(const AddedTokens&) = delete;

  const TokenFinder& in_raw_text() const { return in_raw_text_; }
  const TokenFinder& in_normalized_text() const { return in_normalized_text_; }
  const TokenFinder& whole_words() const { return whole_words_; }

  const AddedToken* Find(std::int64_t id) const;
  // The text that a token is matched by and decodes to: normalised, if the token is.
  std::string_view TextOf(const AddedToken& token) const { return texts_[&token - tokens_.data()]; }
  // One more than the highest id.
  std::size_t size() const { return by_id_.empty() ? 0 : by_id_.rbegin()->first + 1; }

 private:
  std::vector<AddedToken> tokens_;
  std::vector<std::string> texts_;
  std::map<std::int64_t, const AddedToken*> by_id_;
  TokenFinder in_raw_text_, in_normalized_text_, whole_words_;
};

}  // namespace loadcombine::text
