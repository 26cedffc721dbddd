// The keys and values of a pickled container, whichever way it was written.
#pragma once

#include <vector>

#include "convert/formats/pickle/pickle.h"

namespace loadcombine {

// An entry whose key is neither a string nor an integer is named by its position, as "<key 3>".
inline constexpr std::string_view kPositionalKeyPrefix = "<key ";
inline std::string PositionalKey(std::size_t position) {
  return Cat(kPositionalKeyPrefix, position, ">");
}

struct NamedEntry {
  std::string_view name;  // It lasts as long as the pickle.
  const Pickled* value;
};

class Entries {
 public:
  // Of a dict, a list, or an object that was filled like one.
  static std::optional<Entries> Of(const Pickled& object);
  // Of an object that has them in several places.
  explicit Entries(std::vector<NamedEntry> named) : named_(std::move(named)) {}

  std::size_t size() const;
  const Pickled& Value(std::size_t i) const;

  // The key as text, or else its PositionalKey.
  absl::StatusOr<std::string> Key(std::size_t i) const;
  // Nothing unless the key is a short string.
  std::optional<std::string_view> TextKey(std::size_t i) const;

 private:
  Entries(const Pickled& holder, bool has_pairs) : holder_(&holder), has_pairs_(has_pairs) {}
  bool is_map() const { return holder_->kind() == Pickled::Kind::kMap; }
  const Pickled* KeyObject(std::size_t i) const;  // Null in a list.

  const Pickled* holder_ = nullptr;  // Null if they are in `named_`.
  bool has_pairs_ = false;
  std::vector<NamedEntry> named_;
};

}  // namespace loadcombine
