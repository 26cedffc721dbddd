#include "loadcombine/vocab/vocab.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <memory_resource>
#include <utility>
#include <vector>

#include "loadcombine/vocab/unicode.h"

namespace loadcombine {
namespace {

using Reason = DroppedToken::Reason;

// Nothing for a token that the mode drops.
std::optional<std::wstring> KeyOf(std::string_view bytes, VocabMode mode) {
  if (mode == VocabMode::kByteExact) return ToWide(bytes);
  bytes = bytes.substr(0, bytes.find('\0'));
  return bytes.empty() ? std::nullopt : ToNfd(bytes);
}

bool Spells(std::string_view bytes, std::wstring_view key) { return ToWide(bytes) == key; }

}  // namespace

std::string_view NameOf(Reason reason) {
  if (reason == Reason::kEmpty) return "empty";
  return reason == Reason::kInvalidUtf8 ? "invalid UTF-8" : "collision";
}

struct Vocab::Table {
  template <typename Char>
  std::basic_string_view<Char> Keep(std::basic_string_view<Char> text) {
    Char* copy = std::pmr::polymorphic_allocator<Char>(&storage).allocate(text.size() + 1);
    std::copy(text.begin(), text.end(), copy);
    return {copy, text.size()};
  }

  // Returns the key's position, and whether it is new.
  std::pair<std::size_t, bool> Insert(std::wstring_view key, std::string_view spelling,
                                      std::int32_t id) {
    const auto [slot, is_new] = positions.try_emplace(Keep(key), entries.size());
    if (is_new) {
      entries.push_back({slot->first, id});
      spellings.push_back(Keep(spelling));
    }
    return {slot->second, is_new};
  }

  // One allocation for many tokens; it never moves them.
  std::pmr::monotonic_buffer_resource storage{std::pmr::new_delete_resource()};
  absl::flat_hash_map<std::wstring_view, std::size_t> positions;
  std::vector<Entry> entries;
  std::vector<std::string_view> spellings;  // The bytes that each entry was added as.
  std::vector<DroppedToken> dropped;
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
    table_->Insert(other.entries()[i].token, other.table_->spellings[i], other.entries()[i].id);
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

void Vocab::Reserve(std::size_t tokens) {
  table().positions.reserve(tokens);
  table_->entries.reserve(tokens);
  table_->spellings.reserve(tokens);
}

void Vocab::Add(std::string_view bytes, std::int32_t id) {
  Table& self = table();
  const std::optional<std::wstring> key = KeyOf(bytes, mode_);
  if (!key) {
    const bool is_empty = bytes.empty() || bytes.front() == '\0';
    self.dropped.push_back(
        {std::string(bytes), id, is_empty ? Reason::kEmpty : Reason::kInvalidUtf8});
    return;
  }
  const auto [position, is_new] = self.Insert(*key, bytes, id);
  if (is_new) return;
  if (Spells(bytes, *key) && !Spells(self.spellings[position], *key)) {
    bytes = std::exchange(self.spellings[position], self.Keep(bytes));
    id = std::exchange(self.entries[position].id, id);
  }
  self.dropped.push_back({std::string(bytes), id, Reason::kCollision});
}

std::optional<std::int32_t> Vocab::Find(std::wstring_view key) const {
  if (!table_) return std::nullopt;
  const auto slot = table_->positions.find(key);
  if (slot == table_->positions.end()) return std::nullopt;
  return table_->entries[slot->second].id;
}

std::optional<std::int32_t> Vocab::Find(std::string_view bytes) const {
  const std::optional<std::wstring> key = KeyOf(bytes, mode_);
  return key ? Find(*key) : std::nullopt;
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
