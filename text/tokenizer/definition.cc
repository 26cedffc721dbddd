#include "text/tokenizer/definition.h"

#include "loadcombine/vocab/unicode.h"

namespace loadcombine::text {
namespace {

constexpr const char* kSettingsRecord = "settings";
constexpr int kStoredVersion = 1;

}  // namespace

Definition::Definition(Bundle records)
    : records_(std::move(records)),
      lexicon_(std::make_shared<Lexicon>(records_, kVocabRecord)),
      next_id_(static_cast<std::int32_t>(lexicon_->size())) {}

std::optional<Definition> Definition::Unpack(std::span<const Record> records, std::string_view name,
                                             const Limits& limits) {
  if (std::ranges::count(records, Cat(kTokenizerPrefix, kSettingsRecord), KeyOf) == 0)
    return std::nullopt;
  Bundle bundle = Bundle::Read(records, kTokenizerPrefix, LoadMode::kCopy, limits);
  return WithContext(Cat(name, ": its tokenizer"), [&] {
    const JsonValue stored = JsonValue::Parse(bundle.Bytes(kSettingsRecord), kSettingsRecord);
    if (stored["version"].Count() != kStoredVersion)
      stored["version"].RejectUnsupported("is ", stored["version"].Count(),
                                          ", which needs a later release");
    Definition definition(std::move(bundle));
    definition.SetAll(stored["pipeline"]);
    for (const auto& [role, token] : stored["roles"].Members())
      definition.SetRole(std::string(role), token.String());
    for (const JsonValue& token : stored["added_tokens"].Items())
      definition.Add(AddedToken::Parse(token), token["id"].Count());
    return definition;
  });
}

Attachment Definition::Pack() const {
  Json::Members roles;
  for (const auto& [role, token] : roles_) roles.emplace_back(role, std::string_view(token));
  std::vector<Json> added;
  for (const AddedToken& token : added_tokens_) added.push_back(token.ToJson());
  Bundle all = records_;
  all.PutBytes(kSettingsRecord, Json::Object({{"version", kStoredVersion},
                                              {"pipeline", Json::Object(SettingsAsMembers())},
                                              {"roles", Json::Object(roles)},
                                              {"added_tokens", added}})
                                    .text());
  return all.ToAttachment(kTokenizerPrefix);
}

Json::Members Definition::SettingsAsMembers() const {
  Json::Members members;
  for (const auto& [key, value] : settings_) members.emplace_back(key, Json::Verbatim(value));
  return members;
}

JsonValue Definition::Settings() const {
  return JsonValue::Parse(Json::Object(SettingsAsMembers()).text(), "the settings");
}

void Definition::SetAll(const JsonValue& object) {
  for (const auto& [key, value] : object.Members()) settings_[std::string(key)] = value.Text();
}

std::optional<std::int32_t> Definition::IdOf(std::string_view token) const {
  const auto entry = added_indices_.find(token);
  return entry == added_indices_.end() ? lexicon_->IdOf(token) : added_tokens_[entry->second].id;
}

std::int32_t Definition::Add(AddedToken token, std::optional<std::int32_t> id) {
  if (token.content.empty()) ThrowMalformed("an added token is empty");
  if (FindInvalidUtf8(token.content)) ThrowMalformed("an added token is not UTF-8");

  token.id = IdOf(token.content).value_or(id.value_or(next_id_));
  const std::int32_t assigned = token.id;
  if (std::cmp_greater(assigned, Lexicon::MaxIdFor(lexicon_->size() + added_tokens_.size())))
    ThrowMismatched("the added token \"", Printable(token.content), "\" has id ", assigned,
                    ", which is far outside the vocabulary");
  if (!IdOf(token.content) && (lexicon_->TokenOf(assigned) || !added_ids_.insert(assigned).second))
    ThrowMismatched("the added token \"", Printable(token.content), "\" has id ", assigned,
                    ", which another token has");

  next_id_ = std::max(next_id_, assigned + 1);
  const auto [entry, is_new] = added_indices_.emplace(token.content, added_tokens_.size());
  if (is_new) added_tokens_.emplace_back();
  added_tokens_[entry->second] = std::move(token);
  return assigned;
}

}  // namespace loadcombine::text
