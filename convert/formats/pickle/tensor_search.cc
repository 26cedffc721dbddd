#include "convert/formats/pickle/tensor_search.h"

#include <unordered_set>

#include "convert/formats/pickle/entries.h"
#include "convert/formats/pickle/pickled_tensor.h"
#include "convert/formats/pickle/tensor_parts.h"
#include "convert/formats/pickle/torch_module.h"
#include "core/interruption.h"
#include "loadcombine/serialize/model.h"

namespace loadcombine {
namespace {

// A depth-first search. A shared object is visited once for each path to it, and a few bytes can
// make exponentially many paths, so the work has a budget that is linear in the pickle's size.
class TensorSearch {
 public:
  TensorSearch(const Pickle& pickle, const Limits& limits)
      : limits_(limits), budget_(kStepsPerOperation * pickle.operations() + kFreeSteps) {}

  absl::StatusOr<SearchResult> From(const Pickled& top) {
    LC_RETURN_IF_ERROR(Visit(top));
    while (!path_.empty()) {
      Level& level = path_.back();
      if (level.next == level.entries.size()) {
        LC_RETURN_IF_ERROR(Leave());
      } else {
        LC_RETURN_IF_ERROR(Visit(level.entries.Value(level.next++)));
      }
    }
    LC_RETURN_IF_ERROR(AddModuleAttributes());
    return std::move(found_);
  }

 private:
  static constexpr std::uint64_t kStepsPerOperation = 8;
  static constexpr std::uint64_t kFreeSteps = 1 << 18;
  static constexpr std::uint64_t kStepsPerMatch = 16;
  static constexpr std::uint64_t kNameBytesPerStep = 16;
  static constexpr std::size_t kMaxOtherBytes = 32 << 20;

  struct Level {
    const Pickled* object;
    Entries entries;
    std::size_t matches_before;
    bool is_module = false;
    std::size_t next = 0;
    std::vector<std::size_t> others;  // The positions of the entries that have no tensor.
  };

  struct ModuleAttributes {
    Match module;
    bool is_top;
    std::vector<NamedEntry> attributes;
  };

  absl::Status Spend(std::uint64_t steps) {
    if (steps > budget_) {
      return OverLimit("the pickle repeats its objects far more often than a checkpoint does");
    }
    budget_ -= steps;
    return absl::OkStatus();
  }

  absl::Status Visit(const Pickled& reference) {
    LC_RETURN_IF_ERROR(Spend(1));
    const Pickled& object = WithoutScriptObject(reference);
    const bool is_in_module = !path_.empty() && path_.back().is_module;
    if (is_in_module && TensorTypeOfNumber(object)) return AddMatch(object);
    if (IsPickledTensor(object)) return IsNonNumericArray(object) ? PassOver() : AddMatch(object);
    if (IsNumpyNumber(object)) return AddMatch(object);
    if (skipped_.contains(&object)) return PassOver();
    if (std::optional<Entries> entries = Entries::Of(object))
      return Enter(object, *std::move(entries), /*is_module=*/false);

    // A module with no storage is a setting, such as a loss. But a submodule may have only numbers.
    if (!is_in_module) {
      LC_ASSIGN_OR_RETURN(const bool holds_storage, HoldsStorage(object));
      if (!holds_storage) return PassOver();
    }
    std::uint64_t steps = 0;
    std::optional<PickledModule> module = ModuleOf(object, steps);
    LC_RETURN_IF_ERROR(Spend(steps));
    if (module) return EnterModule(object, *std::move(module));
    LC_ASSIGN_OR_RETURN(const bool is_foreign, is_in_module ? HoldsStorage(object) : true);
    return is_foreign ? AddMatch(object) : PassOver();
  }

  absl::Status Enter(const Pickled& object, Entries entries, bool is_module) {
    skipped_.insert(&object);
    path_.push_back({&object, std::move(entries), found_.tensors.size(), is_module});
    return limits_.Check(Limit::kNesting, path_.size());
  }

  absl::Status EnterModule(const Pickled& object, PickledModule module) {
    found_.has_modules = true;
    if (modules_.insert(&object).second) {
      LC_ASSIGN_OR_RETURN(Match match, AtPath(object));
      module_attributes_.push_back({std::move(match), path_.empty(), std::move(module.others)});
    }
    return Enter(object, Entries(std::move(module.entries)), /*is_module=*/true);
  }

  // Notes that the current entry has no tensor. It is named only if its container has one.
  absl::Status PassOver() {
    if (!path_.empty()) path_.back().others.push_back(path_.back().next - 1);
    return absl::OkStatus();
  }

  // A container with no tensor stays in `skipped_`, and so is not searched again.
  absl::Status Leave() {
    const Level level = std::move(path_.back());
    path_.pop_back();
    if (found_.tensors.size() == level.matches_before) return PassOver();
    skipped_.erase(level.object);
    if (level.is_module || (level.others.empty() && AttributesOf(*level.object).empty()))
      return absl::OkStatus();

    LC_ASSIGN_OR_RETURN(const Match container, AtPath(*level.object));
    for (const std::size_t position : level.others) AddOther(container, level.entries, position);
    return AddAttributes(container, &level.entries);
  }

  absl::StatusOr<bool> HoldsStorage(const Pickled& object) {
    if (object.items().empty()) return false;
    std::unordered_set<const Pickled*> seen = {&object};
    for (std::vector<const Pickled*> waiting = {&object}; !waiting.empty();) {
      const Pickled* next = waiting.back();
      waiting.pop_back();
      if (IsStorageId(*next)) return true;
      if (without_storage_.contains(next)) continue;
      LC_RETURN_IF_ERROR(Spend(next->items().size()));
      for (const Pickled* item : next->items()) {
        if (!item->items().empty() && seen.insert(item).second) waiting.push_back(item);
      }
    }
    without_storage_.merge(seen);
    return false;
  }

  // `object` is the current entry.
  absl::StatusOr<Match> AtPath(const Pickled& object) {
    Match match{.object = &object};
    for (const Level& level : path_) {
      LC_ASSIGN_OR_RETURN(const std::string key, level.entries.Key(level.next - 1));
      LC_RETURN_IF_ERROR(Spend(1 + key.size() / kNameBytesPerStep));
      const bool is_top = &level == &path_.front();
      if (is_top) match.top_key_bytes = key.size();
      match.name += is_top ? key : "." + key;
    }
    return match;
  }

  absl::Status AddMatch(const Pickled& object) {
    LC_RETURN_IF_ERROR(limits_.Check(Limit::kRecords, found_.tensors.size() + 1));
    LC_ASSIGN_OR_RETURN(Match match, AtPath(object));
    if (IsDenseTensor(object) || IsCompositeTensor(object))
      LC_RETURN_IF_ERROR(AddAttributes(match));
    found_.tensors.push_back(std::move(match));
    return Spend(kStepsPerMatch);
  }

  // Attributes only describe their owner, unless they are tensors. PyTorch keeps the versions of a
  // state_dict's layers in one, which is part of the format. Some dicts repeat their `contents` as
  // attributes.
  absl::Status AddAttributes(const Match& owner, const Entries* contents = nullptr) {
    std::unordered_set<const Pickled*> values;  // Of `contents`, filled when first needed.
    for (const Pickled* state : AttributesOf(*owner.object)) {
      const std::optional<Entries> entries = Entries::Of(*state);
      for (std::size_t i = 0; entries && i < entries->size(); ++i) {
        LC_RETURN_IF_ERROR(Spend(1));
        const Pickled& value = entries->Value(i);
        if (contents != nullptr && (*state)[2 * i].text() == "_metadata") continue;
        if (contents != nullptr && values.empty()) {
          for (std::size_t j = 0; j < contents->size(); ++j) values.insert(&contents->Value(j));
        }
        if (values.contains(&value)) continue;

        LC_ASSIGN_OR_RETURN(const bool holds_storage, HoldsStorage(value));
        AddOther(owner, *entries, i, /*is_harmless=*/!holds_storage && !IsPickledTensor(value));
      }
    }
    return absl::OkStatus();
  }

  // Names those that hold a tensor which has not been found. Many only refer to the model again, as
  // a hook does to its module, and an LSTM's list to its weights.
  absl::Status AddModuleAttributes() {
    if (module_attributes_.empty()) return absl::OkStatus();
    std::unordered_set<const Pickled*> tensors;
    for (const Match& match : found_.tensors) tensors.insert(match.object);
    std::unordered_set<const Pickled*> seen = std::move(modules_);
    seen.insert(tensors.begin(), tensors.end());

    for (const auto& [module, is_top, attributes] : module_attributes_) {
      for (const auto& [name, value] : attributes) {
        LC_ASSIGN_OR_RETURN(const bool holds_new_tensor, ReachesNewTensor(*value, seen));
        if (!holds_new_tensor && (!IsPickledTensor(*value) || tensors.contains(value))) continue;
        AddOther(is_top ? nullptr : &module, name, {.object = value, .is_of_module = true});
      }
    }
    return absl::OkStatus();
  }

  // Adds all that it reaches to `seen`, so that the calls together take linear time.
  static absl::StatusOr<bool> ReachesNewTensor(const Pickled& object,
                                               std::unordered_set<const Pickled*>& seen) {
    bool has_tensor = false;
    std::size_t steps = 0;
    for (std::vector<const Pickled*> waiting = {&object}; !waiting.empty();) {
      LC_RETURN_IF_ERROR(CheckInterruptionAt(steps++));
      const Pickled* next = waiting.back();
      waiting.pop_back();
      if (next->items().empty() || !seen.insert(next).second) continue;
      has_tensor |= IsStorageId(*next) || IsPickledTensor(*next);
      waiting.insert(waiting.end(), next->items().begin(), next->items().end());
    }
    return has_tensor;
  }

  // `owner` is the current entry.
  void AddOther(const Match& owner, const Entries& entries, std::size_t position,
                bool is_harmless = false) {
    const std::string key = other_bytes_ > kMaxOtherBytes
                                ? ""
                                : entries.Key(position).value_or(PositionalKey(position));
    AddOther(path_.empty() ? nullptr : &owner, key,
             {.object = &entries.Value(position), .is_harmless = is_harmless});
  }

  // Gives `other` its name. `owner` is null for the top.
  void AddOther(const Match* owner, std::string_view key, Match other) {
    if (other_bytes_ > kMaxOtherBytes) {
      ++found_.unnamed_others;
      return;
    }
    other.name = owner == nullptr ? Cat(key) : Cat(owner->name, ".", key);
    other.top_key_bytes = owner == nullptr ? key.size() : owner->top_key_bytes;
    other_bytes_ += sizeof(Match) + sizeof(Omission) + other.name.size();
    found_.others.push_back(std::move(other));
  }

  const Limits& limits_;
  std::uint64_t budget_;
  std::vector<Level> path_;
  std::unordered_set<const Pickled*> skipped_;  // The containers on the path among them.
  std::unordered_set<const Pickled*> without_storage_;
  std::unordered_set<const Pickled*> modules_;
  std::vector<ModuleAttributes> module_attributes_;  // One for each of those.
  SearchResult found_;
  std::size_t other_bytes_ = 0;
};

}  // namespace

absl::StatusOr<SearchResult> SearchForTensors(const Pickle& pickle, const Limits& limits) {
  return TensorSearch(pickle, limits).From(pickle.top());
}

}  // namespace loadcombine
