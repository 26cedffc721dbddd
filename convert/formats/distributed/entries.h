// Both frameworks flatten a state dict before they save it. This chooses among its entries, or
// gives it its structure back.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "convert/formats/format.h"
#include "convert/formats/pickle/pickle.h"

namespace loadcombine {

// A dict's key, or a position in a list.
using EntryKey = std::variant<std::string, std::int64_t>;

struct WholeTensor {
  Record record;
  std::string variable;  // Its name in Paddle, if it has one.
};

// It has one of the two functions. Only the entries that are chosen are read.
struct FlatEntry {
  std::string name;
  std::vector<EntryKey> path;  // The name is these, joined by dots. The first is a string.
  std::function<absl::StatusOr<WholeTensor>()> read_tensor;
  std::function<absl::StatusOr<Checkpoint>()> read_value;  // Gives a checkpoint with a tree.
};

// Indexes the metadata's dict from each flattened name to the keys that lead to it.
std::unordered_map<std::string_view, const Pickled*> KeysByName(const Pickled& mapping);

// `keys` are those that the metadata has for `name`. Unless they spell it, it is one key itself.
std::vector<EntryKey> PathOfEntry(std::string_view name, const Pickled* keys);

// The tensors under `options.entry`, by the rules for a pickle. All else is omitted.
absl::StatusOr<Checkpoint> ListEntries(std::span<const FlatEntry> entries,
                                       const OpenOptions& options);

// All that lies under `options.entry`, with its tree.
absl::StatusOr<Checkpoint> NestEntries(std::span<const FlatEntry> entries,
                                       const OpenOptions& options);

// One of the two above.
using EntryReader = decltype(&ListEntries);

}  // namespace loadcombine
