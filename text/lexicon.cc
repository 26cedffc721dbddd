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

std::int64_t ChecksumOfBlockSums(std::span<const std::uint64_t> block_sums) {
  return static_cast<std::int64_t>(Xxh3(std::as_bytes(block_sums)));
}

std::vector<std::uint64_t> BlockSumsOfEntries(std::string_view entries) {
  std::vector<std::uint64_t> sums(BlockCount(entries.size()));
  SumBlocks(std::as_bytes(std::span(entries)), sums.data());
  return sums;
}

}  // namespace

void Lexicon::Put(std::span<const Vocab::Token> tokens, const std::string& name,
                  const Limits& limits, Bundle& bundle) {
  OrThrow(limits.Check(Limit::kTokens, tokens.size()));
  std::vector<Trie::Key> keys;
  for (const auto& [token, id] : tokens) {
    OrThrow(limits.Check(Limit::kToken, token.size()));
    if (FindInvalidUtf8(token)) ThrowMalformed("the token with id ", id, " is not UTF-8");
    if (id < 0 || std::cmp_greater(id, MaxIdFor(tokens.size()))) {
      ThrowMalformed("\"", Printable(token), "\" has id ", id,
                     ", which is far outside a vocabulary of ", Counted(tokens.size(), "token"));
    }
    keys.push_back({token, static_cast<std::uint32_t>(id)});
  }
  bundle.PutTrie(name + "_trie", std::move(keys));
  const Trie trie = bundle.GetTrie(name + "_trie", MaxIdFor(tokens.size()) + 1);

  // A Vocab keeps the first of two equal tokens, so the id that the trie gives is written first.
  std::string entries, duplicates;
  for (const auto& [token, id] : tokens)
    AppendVocabEntry(token, id,
                     trie.Find(token) == static_cast<std::uint32_t>(id) ? entries : duplicates);
  entries += duplicates;
  bundle.PutVocab(name, entries, tokens.size());
  bundle.Put(name + "_sum", std::vector{ChecksumOfBlockSums(BlockSumsOfEntries(entries))});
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
    : entries_owner_(bundle.Tensor(name).buffer()),
      trie_owner_(bundle.Tensor(name + "_trie").buffer()),
      entries_(bundle.Bytes(name)),
      trie_(Index(bundle, name)) {}

void Lexicon::CheckTrieMatches(const Bundle& bundle, const std::string& name,
                               std::span<const std::uint64_t> block_sums) {
  const std::span<const std::int64_t> sum = bundle.Values<std::int64_t>(name + "_sum");
  if (sum.size() != 1 || sum[0] != ChecksumOfBlockSums(block_sums))
    ThrowMismatched("the record ", name,
                    " has been replaced since it was indexed; store the tokenizer or tagger again");
}

Trie Lexicon::Index(const Bundle& bundle, const std::string& name) {
  CheckTrieMatches(bundle, name, BlockSumsOfEntries(entries_));
  if (!std::in_range<std::uint32_t>(entries_.size())) ThrowOverLimit(name, " is larger than 4 GiB");

  const std::size_t max_tokens = entries_.size() / kMinVocabEntryBytes;
  offsets_.reserve(max_tokens);
  for (std::string_view rest = entries_; !rest.empty();) {
    const std::optional<Vocab::Token> entry = TakeVocabEntry(rest);
    if (!entry) ThrowMalformed(name, " is not a vocabulary");
    const auto [token, signed_id] = *entry;
    const auto id = static_cast<std::uint32_t>(signed_id);
    if (id > MaxIdFor(max_tokens)) ThrowMalformed(name, " has an id that is far too high");
    if (id >= offsets_.size()) offsets_.resize(id + 1);
    offsets_[id] = static_cast<std::uint32_t>(token.data() - entries_.data());
    longest_token_ = std::max(longest_token_, token.size());
  }
  return bundle.GetTrie(name + "_trie", offsets_.size());
}

std::optional<std::string_view> Lexicon::TokenOf(std::int64_t id) const {
  if (id < 0 || id >= std::ssize(offsets_) || offsets_[id] == 0) return std::nullopt;
  std::uint64_t length = 0;  // An entry has it just before the token.
  std::memcpy(&length, entries_.data() + offsets_[id] - sizeof length, sizeof length);
  return entries_.substr(offsets_[id], length);
}

}  // namespace loadcombine
