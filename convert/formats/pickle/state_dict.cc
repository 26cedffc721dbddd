#include "convert/formats/pickle/state_dict.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>
#include <unordered_set>

#include "convert/views/gatherer.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine {
namespace {

// A tensor, or a foreign object that has some inside.
struct Find {
  std::string name;
  std::size_t top_key_bytes;  // How much of the name is the key at the top.
  const Pickled* object;

  std::string_view top_key() const { return std::string_view(name).substr(0, top_key_bytes); }
};

// The entries of a dict, a list, or an object that was filled like one.
class Entries {
 public:
  static std::optional<Entries> Of(const Pickled& object) {
    const auto is_container = [](const Pickled& each) {
      return each.kind() == Pickled::Kind::kMap || each.kind() == Pickled::Kind::kSequence;
    };
    if (is_container(object)) return Entries(object, false);
    if (is_container(object.contents())) return Entries(object.contents(), false);
    if (object.callee() != "collections.OrderedDict") return std::nullopt;
    return Entries(object.arguments()[0], true);  // As Python 2 writes it.
  }

  std::size_t size() const { return holder_->items().size() / (is_map() ? 2 : 1); }

  const Pickled& Value(std::size_t i) const {
    return is_map() ? (*holder_)[2 * i + 1] : has_pairs_ ? (*holder_)[i][1] : (*holder_)[i];
  }

  // The position stands in for a key that is neither a string nor a number.
  absl::StatusOr<std::string> Key(std::size_t i) const {
    if (!is_map() && !has_pairs_) return Cat(i);
    const Pickled& key = is_map() ? (*holder_)[2 * i] : (*holder_)[i][0];
    if (key.string_bytes() > Pickled::kLongestKeptString) {
      return InvalidArgument("the key at offset ", key.offset(), " has ", key.string_bytes(),
                             " bytes, and a name at most ", Pickled::kLongestKeptString);
    }
    return key.text() ? std::string(key.text().value_or("")) : Cat(key.integer().value_or(i));
  }

 private:
  Entries(const Pickled& holder, bool has_pairs) : holder_(&holder), has_pairs_(has_pairs) {}
  bool is_map() const { return holder_->kind() == Pickled::Kind::kMap; }

  const Pickled* holder_;
  bool has_pairs_;
};

// Shared objects are visited once for each way to them, and a few bytes can make countless ways. So
// all work is paid from a budget that is linear in the size of the pickle.
class TensorSearch {
 public:
  TensorSearch(const Pickle& pickle, const Limits& limits)
      : limits_(limits), budget_(kStepsPerOperation * pickle.operations() + kFreeSteps) {}

  absl::StatusOr<std::vector<Find>> From(const Pickled& top) {
    LC_RETURN_IF_ERROR(Visit(top));
    while (!path_.empty()) {
      Level& level = path_.back();
      if (level.next == level.entries.size()) {
        // One with no tensor stays in the set, and so is not searched again.
        if (finds_.size() > level.finds_before) passed_over_.erase(level.object);
        path_.pop_back();
      } else {
        LC_RETURN_IF_ERROR(Visit(level.entries.Value(level.next++)));
      }
    }
    return std::move(finds_);
  }

 private:
  static constexpr std::uint64_t kStepsPerOperation = 8;
  static constexpr std::uint64_t kFreeSteps = 1 << 18;
  static constexpr std::uint64_t kStepsPerFind = 16;
  static constexpr std::uint64_t kNameBytesPerStep = 16;

  struct Level {
    const Pickled* object;
    Entries entries;
    std::size_t finds_before;
    std::size_t next = 0;
  };

  absl::Status Spend(std::uint64_t steps) {
    if (steps > budget_) {
      return InvalidArgument(
          "the pickle repeats its objects far more often than a checkpoint does");
    }
    budget_ -= steps;
    return absl::OkStatus();
  }

  absl::Status Visit(const Pickled& object) {
    LC_RETURN_IF_ERROR(Spend(1));
    if (IsPickledTensor(object))
      return IsArrayOfNoNumbers(object) ? absl::OkStatus() : Note(object);
    if (const std::optional<Entries> entries = Entries::Of(object)) {
      if (!passed_over_.insert(&object).second) return absl::OkStatus();
      path_.push_back({&object, *entries, finds_.size()});
      return limits_.Check(Limit::kNesting, path_.size());
    }
    LC_ASSIGN_OR_RETURN(const bool holds_storage, HoldsStorage(object));
    return holds_storage ? Note(object) : absl::OkStatus();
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

  absl::Status Note(const Pickled& object) {
    LC_RETURN_IF_ERROR(limits_.Check(Limit::kRecords, finds_.size() + 1));
    Find find{.object = &object};
    for (const Level& level : path_) {
      LC_ASSIGN_OR_RETURN(const std::string key, level.entries.Key(level.next - 1));
      LC_RETURN_IF_ERROR(Spend(1 + key.size() / kNameBytesPerStep));
      const bool is_top = &level == &path_.front();
      if (is_top) find.top_key_bytes = key.size();
      find.name += is_top ? key : "." + key;
    }
    finds_.push_back(std::move(find));
    return Spend(kStepsPerFind);
  }

  const Limits& limits_;
  std::uint64_t budget_;
  std::vector<Level> path_;
  std::unordered_set<const Pickled*> passed_over_;  // The containers on the path among them.
  std::unordered_set<const Pickled*> without_storage_;
  std::vector<Find> finds_;
};

// "ema, optimizer", safe to print.
std::string TopKeysOf(std::span<const Find> finds) {
  constexpr std::size_t kMaxShown = 8;
  std::set<std::string> keys;
  for (const Find& find : finds) {
    if (keys.size() == kMaxShown) return Cat(absl::StrJoin(keys, ", "), " and more");
    keys.insert(Printable(find.top_key()));
  }
  return absl::StrJoin(keys, ", ");
}

// Moves the finds that `is_inside` to the result, without `entry` in their names.
template <typename Predicate>
std::vector<Find> TakeEntry(std::vector<Find>& finds, std::string_view entry, Predicate is_inside) {
  const auto inside = std::stable_partition(finds.begin(), finds.end(), std::not_fn(is_inside));
  std::vector<Find> taken(std::make_move_iterator(inside), std::make_move_iterator(finds.end()));
  finds.erase(inside, finds.end());
  for (Find& find : taken) {
    if (find.name != entry) find.name.erase(0, entry.size() + 1);
  }
  return taken;
}

absl::StatusOr<std::vector<Find>> ChooseEntry(std::vector<Find> finds,
                                              const std::optional<std::string>& wanted,
                                              std::vector<std::string>& warnings) {
  if (wanted == ".") return finds;
  if (wanted) {
    std::vector<Find> taken = TakeEntry(finds, *wanted, [prefix = *wanted + "."](const Find& find) {
      return (find.name + ".").starts_with(prefix);
    });
    if (!taken.empty()) return taken;
    return absl::NotFoundError(Cat("there is no tensor under \"", Printable(*wanted),
                                   "\", only under ", TopKeysOf(finds)));
  }
  for (const std::string_view entry : {"state_dict", "model_state_dict", "model"}) {
    std::vector<Find> taken = TakeEntry(finds, entry, [&](const Find& find) {
      return find.top_key() == entry && (find.name != entry || !IsPickledTensor(*find.object));
    });
    if (taken.empty()) continue;
    if (!finds.empty()) {
      warnings.push_back(Cat("only the entry ", entry,
                             " is read, and there are also tensors under ", TopKeysOf(finds),
                             "; name an entry to choose, or \".\" for all"));
    }
    return taken;
  }
  return finds;
}

// Tensors that are an attribute of another, or lie in a foreign object, have no name.
void WarnOfUnreached(const Pickle& pickle, std::span<const Find> finds,
                     std::vector<std::string>& warnings) {
  std::unordered_set<const Pickled*> known;
  for (const Find& find : finds) {
    if (!IsPickledTensor(*find.object)) return;  // It leads to an error or a warning of its own.
    known.insert(IdentityOfTensor(*find.object));
  }
  const std::size_t reached = known.size();
  for (const Pickled& object : pickle.objects()) {
    if (IsPickledTensor(object) && !IsArrayOfNoNumbers(object))
      known.insert(IdentityOfTensor(object));
  }
  if (known.size() == reached) return;
  warnings.push_back(Cat("left out ", Counted(known.size() - reached, "tensor"),
                         " that no dict or list holds, but only another object"));
}

absl::Status RefusalOf(const Pickled& foreign) {
  if (foreign.kind() != Pickled::Kind::kCall) return Unsupported("this is a storage, not a tensor");
  return Unsupported(Cat("this is a whole ",
                         foreign.callee().empty() ? "module" : Printable(foreign.callee()),
                         " with tensors inside, which only its own code could take "
                         "out; save its state_dict() instead, or name another entry"));
}

}  // namespace

absl::StatusOr<StateDict> ReadStateDict(const Pickle& pickle, const PickledFile& file,
                                        const OpenOptions& options) {
  LC_ASSIGN_OR_RETURN(std::vector<Find> finds,
                      TensorSearch(pickle, options.limits).From(pickle.top()));
  const bool is_one_object = finds.size() == 1 && finds[0].object == &pickle.top();
  StateDict state;
  if (finds.empty()) {
    const std::optional<Entries> entries = Entries::Of(pickle.top());
    if (entries && entries->size() == 0) return state;
    return InvalidArgument("this Python pickle holds no tensor");
  }
  WarnOfUnreached(pickle, finds, state.warnings);
  LC_ASSIGN_OR_RETURN(finds, ChooseEntry(std::move(finds), options.entry, state.warnings));
  const Gatherer gatherer;
  for (Find& find : finds) {
    absl::StatusOr<Record> record = IsPickledTensor(*find.object)
                                        ? ReadPickledTensor(*find.object, file, options.limits)
                                        : RefusalOf(*find.object);
    if (!record.ok())
      return is_one_object ? record.status() : Annotate(Printable(find.name), record.status());
    if (!is_one_object) record->name = std::move(find.name);
    state.records.push_back(gatherer.Resolve(*std::move(record)));
  }
  return state;
}

}  // namespace loadcombine
