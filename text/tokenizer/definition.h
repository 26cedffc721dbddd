// A tokenizer's complete data, into which every source is imported: docs/internals/file-format.md.
#pragma once

#include <set>

#include "convert/json/json.h"
#include "text/bundle.h"
#include "text/lexicon.h"
#include "text/tokenizer/steps/added_tokens.h"

namespace loadcombine::text {

inline constexpr std::string_view kTokenizerPrefix = "tokenizer.";
inline constexpr const char* kVocabRecord = "vocab";

class Definition {
 public:
  // `records` must hold the lexicon.
  explicit Definition(Bundle records);

  // Returns nullopt if `records` hold no tokenizer. `name` is their file's, for messages.
  static std::optional<Definition> Unpack(std::span<const Record> records, std::string_view name,
                                          const Limits& limits);
  Attachment Pack() const;

  // The members of a tokenizer.json without its vocabulary and merges, plus our extensions.
  JsonValue Settings() const;
  void Set(const std::string& key, const Json& value) { settings_[key] = value.text(); }
  void SetAll(const JsonValue& object);

  // The special tokens, by role: "start", "end", "pad" or "unknown".
  const std::map<std::string, std::string>& roles() const { return roles_; }
  void SetRole(const std::string& role, std::string_view token) { roles_[role] = token; }

  // Returns the id. A known token keeps its own; a new one gets `id` (default: next_id()).
  std::int32_t Add(AddedToken token, std::optional<std::int32_t> id = std::nullopt);
  std::int32_t next_id() const { return next_id_; }
  const std::vector<AddedToken>& added_tokens() const { return added_tokens_; }
  bool IsAdded(std::string_view token) const { return added_indices_.contains(token); }
  std::optional<std::int32_t> IdOf(std::string_view token) const;

  const Lexicon& lexicon() const { return *lexicon_; }
  const Bundle& records() const { return records_; }
  Bundle& records() { return records_; }

  void Warn(std::string warning) { warnings_.push_back(std::move(warning)); }
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  Json::Members SettingsAsMembers() const;

  Bundle records_;
  std::shared_ptr<const Lexicon> lexicon_;
  std::map<std::string, std::string> settings_;  // Each value is JSON.
  std::map<std::string, std::string> roles_;
  std::vector<AddedToken> added_tokens_;
  std::map<std::string, std::size_t, std::less<>> added_indices_;
  std::set<std::int32_t> added_ids_;
  std::int32_t next_id_;
  std::vector<std::string> warnings_;
};

}  // namespace loadcombine::text
