#include "text/tokenizer/steps/added_tokens.h"

#include "text/characters.h"

namespace loadcombine::text {
namespace {

// Bounds the trie walk from each position of a text.
constexpr std::size_t kMaxAddedTokenBytes = 4096;

bool IsSingleWord(std::string_view text, std::size_t begin, std::size_t end) {
  const Properties properties;
  return (begin == 0 || (properties(CharacterBefore(text, begin).point) & kWordCharacter) == 0) &&
         (end == text.size() || (properties(CharacterAt(text, end).point) & kWordCharacter) == 0);
}

}  // namespace

AddedToken AddedToken::Parse(const JsonValue& description) {
  if (description.is_string()) return {std::string(description.String())};
  const bool special = description["special"].Bool(true);
  return {.content = std::string(description["content"].String()),
          .special = special,
          .normalized = description["normalized"].Bool(!special),
          .single_word = description["single_word"].Bool(false),
          .lstrip = description["lstrip"].Bool(false),
          .rstrip = description["rstrip"].Bool(false),
          .whole_word = description["whole_word"].Bool(false)};
}

Json AddedToken::ToJson() const {
  Json::Members members = {{"id", id},
                           {"content", std::string_view(content)},
                           {"special", Json::Bool(special)},
                           {"normalized", Json::Bool(normalized)}};
  for (const auto& [key, is_set] : {std::pair("single_word", single_word),
                                    {"lstrip", lstrip},
                                    {"rstrip", rstrip},
                                    {"whole_word", whole_word}}) {
    if (is_set) members.emplace_back(key, Json::Bool(true));
  }
  return Json::Object(members);
}

TokenFinder::TokenFinder(const std::vector<Entry>& entries) {
  std::vector<Trie::Key> keys;
  for (const auto& [text, token] : entries) {
    if (text.empty()) continue;
    if (text.size() > kMaxAddedTokenBytes)
      ThrowOverLimit("the added token with id ", token->id, " is longer than 4096 bytes");
    keys.push_back({text, static_cast<std::uint32_t>(tokens_.size())});
    tokens_.push_back(token);
    is_first_byte_[static_cast<std::uint8_t>(text[0])] = true;
  }
  if (keys.empty()) return;
  if (std::ranges::count(is_first_byte_, true) == 1) only_first_byte_ = keys[0].text[0];
  units_ = std::make_shared<std::vector<std::uint32_t>>(OrThrow(Trie::Build(std::move(keys))));
  trie_ = OrThrow(Trie::View(*units_, tokens_.size()));
}

std::size_t TokenFinder::NextCandidate(std::string_view text, std::size_t at) const {
  if (only_first_byte_) return text.find(*only_first_byte_, at);
  while (at < text.size() && !is_first_byte_[static_cast<std::uint8_t>(text[at])]) ++at;
  return at;
}

void TokenFinder::Split(Text text, bool with_special,
                        absl::FunctionRef<void(const AddedToken*, Text)> visit) const {
  const std::string_view bytes = text.bytes;
  std::size_t done = 0;
  for (std::size_t at = 0; trie_ && (at = NextCandidate(bytes, at)) < bytes.size();) {
    const Trie::Match match = Trie::LongestMatch(trie_->root(), bytes.substr(at));
    std::size_t begin = at;
    at += std::max<std::size_t>(match.bytes, 1);
    if (match.bytes == 0) continue;

    const AddedToken& token = *tokens_[match.value];
    if ((token.special && !with_special) || (token.single_word && !IsSingleWord(bytes, begin, at)))
      continue;
    if (token.lstrip)
      begin = done + Properties().SkipBack(bytes.substr(done), begin - done, kSpace);
    if (token.rstrip) at = Properties().Skip(bytes, at, kSpace);
    if (begin > done) visit(nullptr, text.Part(done, begin));
    visit(&token, text.Part(begin, at));
    done = at;
  }
  if (done < bytes.size()) visit(nullptr, text.Part(done, bytes.size()));
}

const AddedToken* TokenFinder::FindWhole(std::string_view word) const {
  const std::optional<std::uint32_t> found = trie_ ? trie_->Find(word) : std::nullopt;
  return found ? tokens_[*found] : nullptr;
}

AddedTokens::AddedTokens(std::vector<AddedToken> tokens, std::span<const TextStep> normalizer)
    : tokens_(std::move(tokens)) {
  Editors editors;
  editors.set_max_bytes(64 * kMaxAddedTokenBytes);
  texts_.reserve(tokens_.size());
  std::vector<TokenFinder::Entry> raw, normalized, words;
  for (const AddedToken& token : tokens_) {
    const Text content{token.content};
    texts_.emplace_back(
        (token.normalized ? RunSteps(normalizer, content, editors) : content).bytes);
    auto& entries = token.whole_word ? words : token.normalized ? normalized : raw;
    entries.emplace_back(texts_.back(), &token);
    by_id_[token.id] = &token;
  }
  in_raw_text_ = TokenFinder(raw);
  in_normalized_text_ = TokenFinder(normalized);
  whole_words_ = TokenFinder(words);
}

const AddedToken* AddedTokens::Find(std::int64_t id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

}  // namespace loadcombine::text
