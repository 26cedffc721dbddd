#include "loadcombine/vocab/vocab.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>
#include <memory_resource>
#include <stdexcept>
#include <utility>
#include <vector>

#include "loadcombine/vocab/unicode.h"
#include "vocab/utf8.h"

namespace loadcombine {
namespace {

using Reason = DroppedToken::Reason;

constexpr std::size_t kPrefetchTokens = 16;

// False for a token that the mode drops.
bool MakeKey(std::string_view bytes, VocabMode mode, std::wstring& key) {
  if (mode == VocabMode::kByteExact) {
    DecodeExactly(bytes, key);
    return true;
  }
  bytes = bytes.substr(0, bytes.find('\0'));
  return !bytes.empty() && DecodeToNfd(bytes, key);
}

// Whether normalising left the token as it was.
bool EqualsKey(std::string_view bytes, std::wstring_view key) { return ToWide(bytes) == key; }

}  // namespace

std::string_view NameOf(Reason reason) {
  if (reason == Reason::kEmpty) return "empty";
  return reason == Reason::kInvalidUtf8 ? "invalid UTF-8" : "collision";
}

// Page faults take much of the time of a load, so the hash table holds only positions.
struct Vocab::Table {
  // Hashes and compares a position as the key of its entry.
  struct ByKey {
    using is_transparent = void;

    std::wstring_view KeyOf(std::uint32_t position) const { return (*entries)[position].token; }
    static std::wstring_view KeyOf(std::wstring_view key) { return key; }
    std::size_t operator()(auto item) const {
      const auto bytes = std::as_bytes(std::span(KeyOf(item).data(), KeyOf(item).size()));
      return absl::HashOf(
          absl::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
    }
    bool operator()(auto a, auto b) const { return KeyOf(a) == KeyOf(b); }

    const std::vector<Entry>* entries;
  };

  using Positions = absl::flat_hash_set<std::uint32_t, ByKey, ByKey>;

  std::wstring_view CopyToStorage(std::wstring_view text) {
    wchar_t* copy = std::pmr::polymorphic_allocator<wchar_t>(&storage).allocate(
        std::max<std::size_t>(text.size(), 1));
    std::copy(text.begin(), text.end(), copy);
    return {copy, text.size()};
  }

  // Returns the key's position, and whether it is new. All that can throw comes before the table
  // changes.
  std::pair<std::size_t, bool> Insert(std::wstring_view key, std::string_view spelling,
                                      std::int32_t id) {
    if (entries.size() == UINT32_MAX) throw std::length_error("too many tokens");
    if (entries.size() == entries.capacity()) Reserve(2 * entries.size() + 1);
    const std::wstring_view kept = CopyToStorage(key);
    const std::size_t spelling_start = spelling_text.size();
    spelling_text += spelling;

    const std::size_t size = entries.size();
    const std::size_t position = *positions.lazy_emplace(kept, [&](const auto& construct) {
      entries.push_back({kept, id});
      spellings.push_back({spelling_start, spelling.size()});
      construct(static_cast<std::uint32_t>(size));
    });
    return {position, position == size};
  }

  void Add(std::wstring_view key, const Token& token) {
    const auto [bytes, id] = token;
    const std::size_t spelling_start = spelling_text.size();
    const auto [position, is_new] = Insert(key, bytes, id);
    if (is_new) return;

    // On a collision, a token that equals its key replaces one that does not.
    const std::string_view existing = SpellingOf(position);
    const bool wins = EqualsKey(bytes, key) && !EqualsKey(existing, key);
    std::int32_t& kept_id = entries[position].id;
    dropped.push_back(
        {std::string(wins ? existing : bytes), wins ? kept_id : id, Reason::kCollision});
    if (!wins) return;
    spellings[position] = {spelling_start, bytes.size()};
    kept_id = id;
  }

  void DropWithoutKey(const Token& token) {
    const bool is_empty = token.bytes.empty() || token.bytes.front() == '\0';
    dropped.push_back(
        {std::string(token.bytes), token.id, is_empty ? Reason::kEmpty : Reason::kInvalidUtf8});
  }

  // Abseil's table is left corrupt if memory runs out while it grows, so a larger one is built
  // beside it. It fills seven eighths of its slots before it would grow by itself.
  void Reserve(std::size_t tokens) {
    if (tokens <= entries.capacity()) return;
    Positions larger(tokens + tokens / 7 + 1, ByKey{&entries}, ByKey{&entries});
    for (std::uint32_t position = 0; position < entries.size(); ++position) larger.insert(position);
    positions.swap(larger);
    spellings.reserve(tokens);
    entries.reserve(tokens);
  }

  std::string_view SpellingOf(std::size_t position) const {
    return std::string_view(spelling_text)
        .substr(spellings[position].first, spellings[position].second);
  }

  // One allocation for many tokens; it never moves them.
  std::pmr::monotonic_buffer_resource storage{std::pmr::new_delete_resource()};
  std::vector<Entry> entries;
  Positions positions{0, ByKey{&entries}, ByKey{&entries}};
  // The bytes that each entry was added as: where they start in the text, and their length.
  std::vector<std::pair<std::size_t, std::size_t>> spellings;
  std::string spelling_text;
  std::vector<DroppedToken> dropped;
  std::array<std::wstring, kPrefetchTokens> next_keys;  // Reused by Add.
};

Vocab::Vocab() = default;
Vocab::Vocab(VocabMode mode) : mode_(mode) {}
Vocab::Vocab(Vocab&& other) noexcept = default;
Vocab& Vocab::operator=(Vocab&& other) noexcept = default;
Vocab::~Vocab() = default;

Vocab::Vocab(const Vocab& other) : ExtendedTensor(other), mode_(other.mode_) {
  if (!other.table_) return;
  Reserve(other.size());
  for (std::size_t i = 0; i < other.size(); ++i) {
    table_->Insert(other.entries()[i].token, other.table_->SpellingOf(i), other.entries()[i].id);
  }
  table_->dropped = other.table_->dropped;
}

Vocab& Vocab::operator=(const Vocab& other) {
  if (this != &other) *this = Vocab(other);
  return *this;
}

Vocab::Table& Vocab::table() {
  if (!table_) table_ = std::make_unique<Table>();
  return *table_;
}

void Vocab::Reserve(std::size_t tokens) { table().Reserve(tokens); }

void Vocab::Add(std::string_view bytes, std::int32_t id) {
  const Token token{bytes, id};
  Add({&token, 1});
}

// Each key's slot in the table is a cache miss, so several are prefetched at once.
void Vocab::Add(std::span<const Token> tokens) {
  Table& self = table();
  std::array<bool, kPrefetchTokens> has_key{};
  while (!tokens.empty()) {
    const std::size_t count = std::min(tokens.size(), kPrefetchTokens);
    for (std::size_t i = 0; i < count; ++i) {
      has_key[i] = MakeKey(tokens[i].bytes, mode_, self.next_keys[i]);
      self.positions.prefetch(std::wstring_view(self.next_keys[i]));
    }
    for (std::size_t i = 0; i < count; ++i) {
      if (has_key[i]) {
        self.Add(self.next_keys[i], tokens[i]);
      } else {
        self.DropWithoutKey(tokens[i]);
      }
    }
    tokens = tokens.subspan(count);
  }
}

std::optional<std::int32_t> Vocab::Find(std::wstring_view key) const {
  if (!table_) return std::nullopt;
  const auto slot = table_->positions.find(key);
  if (slot == table_->positions.end()) return std::nullopt;
  return table_->entries[*slot].id;
}

std::optional<std::int32_t> Vocab::Find(std::string_view bytes) const {
  std::wstring key;
  return MakeKey(bytes, mode_, key) ? Find(key) : std::nullopt;
}

std::span<const Vocab::Entry> Vocab::entries() const {
  return table_ ? table_->entries : std::span<const Entry>();
}

std::span<const DroppedToken> Vocab::dropped() const {
  return table_ ? table_->dropped : std::span<const DroppedToken>();
}

bool Vocab::operator==(const Vocab& other) const {
  return size() == other.size() && std::all_of(begin(), end(), [&](const Entry& entry) {
           return other.Find(entry.token) == entry.id;
         });
}

}  // namespace loadcombine
