#include "text/lexicon.h"

#include <algorithm>
#include <cstring>

#include "core/checksum.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/format/block_sums.h"
#include "serialize/format/record_codec.h"
#include "vocab/utf8.h"

namespace loadcombine {
namespace {

constexpr std::size_t kEntryOverhead = sizeof(std::uint64_t) + sizeof(std::int32_t);

template <typename T>
T NumberAt(std::string_view bytes, std::size_t at) {
  T number;
  std::memcpy(&number, bytes.data() + at, sizeof number);
  return number;
}

std::int64_t SumOfSums(std::span<const std::uint64_t> block_sums) {
  return static_cast<std::int64_t>(Xxh3(std::as_bytes(block_sums)));
}

std::vector<std::uint64_t> SumsOfEntries(std::string_view entries) {
  std::vector<std::uint64_t> sums;
  for (std::size_t at = 0; at < entries.size(); at += kChecksumBlockBytes)
    sums.push_back(Xxh3(std::as_bytes(std::span(entries.substr(at, kChecksumBlockBytes)))));
  return sums;
}

}  // namespace

void Lexicon::Put(std::span<const Vocab::Token> tokens, const std::string& name,
                  const Limits& limits, Bundle& bundle) {
  OrThrow(limits.Check(Limit::kTokens, tokens.size()));
  std::vector<Trie::Key> keys;
  for (const auto& [token, id] : tokens) {
    OrThrow(limits.Check(Limit::kToken, token.size()));
    if (FindInvalidUtf8(token)) ThrowInvalid("the token with id ", id, " is not UTF-8");
    if (id < 0 || std::cmp_greater(id, HighestIdFor(tokens.size()))) {
      ThrowInvalid("\"", Printable(token), "\" has id ", id,
                   ", which is far outside a vocabulary of ", Counted(tokens.size(), "token"));
    }
    keys.push_back({token, static_cast<std::uint32_t>(id)});
  }
  bundle.PutTrie(name + "_trie", std::move(keys));
  const Trie trie = bundle.TrieIn(name + "_trie", HighestIdFor(tokens.size()) + 1);

  // A Vocab keeps the first of two equal tokens, so the one that is found goes first.
  std::string entries, repeats;
  for (const auto& [token, id] : tokens)
    AppendVocabEntry(token, id,
                     trie.Find(token) == static_cast<std::uint32_t>(id) ? entries : repeats);
  entries += repeats;
  bundle.PutVocab(name, entries, tokens.size());
  bundle.Put(name + "_sum", std::vector{SumOfSums(SumsOfEntries(entries))});
}

void Lexicon::Put(const Vocab& vocab, const std::string& name, const Limits& limits,
                  Bundle& bundle) {
  std::vector<std::string> texts;
  texts.reserve(vocab.size());
  std::vector<Vocab::Token> tokens;
  for (const auto& [key, id] : vocab)
    tokens.push_back({texts.emplace_back(ToUtf8(key).value_or("\xFF")), id});
  std::ranges::stable_sort(tokens, {}, &Vocab::Token::id);
  Put(tokens, name, limits, bundle);
}

Lexicon::Lexicon(const Bundle& bundle, const std::string& name)
    : kept_entries_(bundle.Tensor(name).buffer()),
      kept_units_(bundle.Tensor(name + "_trie").buffer()),
      entries_(bundle.Bytes(name)),
      trie_(Index(bundle, name)) {}

void Lexicon::CheckIsCurrent(const Bundle& bundle, const std::string& name,
                             std::span<const std::uint64_t> block_sums) {
  const std::span<const std::int64_t> sum = bundle.Values<std::int64_t>(name + "_sum");
  if (sum.size() != 1 || sum[0] != SumOfSums(block_sums))
    ThrowInvalid("the record ", name,
                 " has been replaced since it was indexed; store the whole again");
}

Trie Lexicon::Index(const Bundle& bundle, const std::string& name) {
  CheckIsCurrent(bundle, name, SumsOfEntries(entries_));
  if (!std::in_range<std::uint32_t>(entries_.size())) ThrowInvalid(name, " is larger than 4 GiB");
  const std::size_t most_tokens = entries_.size() / kEntryOverhead;
  starts_.reserve(most_tokens);
  for (std::size_t at = 0; at < entries_.size();) {
    const std::size_t left = entries_.size() - at;
    if (left < kEntryOverhead || NumberAt<std::uint64_t>(entries_, at) > left - kEntryOverhead)
      ThrowInvalid(name, " is not a vocabulary");
    const std::size_t bytes = NumberAt<std::uint64_t>(entries_, at);
    at += sizeof(std::uint64_t);
    const auto id = NumberAt<std::uint32_t>(entries_, at + bytes);
    if (id > HighestIdFor(most_tokens)) ThrowInvalid(name, " has an id that is far too high");
    if (id >= starts_.size()) starts_.resize(id + 1);
    starts_[id] = static_cast<std::uint32_t>(at);
    longest_token_ = std::max(longest_token_, bytes);
    at += bytes + sizeof id;
  }
  return bundle.TrieIn(name + "_trie", starts_.size());
}

std::optional<std::string_view> Lexicon::TokenOf(std::int64_t id) const {
  if (id < 0 || id >= std::ssize(starts_) || starts_[id] == 0) return std::nullopt;
  const std::size_t start = starts_[id];
  return entries_.substr(start, NumberAt<std::uint64_t>(entries_, start - sizeof(std::uint64_t)));
}

}  // namespace loadcombine
