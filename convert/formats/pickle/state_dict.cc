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
struct Match {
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
    if (key.string_bytes() > Pickled::kMaxKeptStringBytes) {
      return OverLimit("the key at offset ", key.offset(), " has ", key.string_bytes(),
                       " bytes, and a name at most ", Pickled::kMaxKeptStringBytes);
    }
    return key.text() ? std::string(key.text().value_or("")) : Cat(key.integer().value_or(i));
  }

 private:
  Entries(const Pickled& holder, bool has_pairs) : holder_(&holder), has_pairs_(has_pairs) {}
  bool is_map() const { return holder_->kind() == Pickled::Kind::kMap; }

  const Pickled* holder_;
  bool has_pairs_;
};

// A depth-first search. A shared object is visited once for each path to it, and a few bytes can
// make exponentially many paths, so the work has a budget that is linear in the pickle's size.
class TensorSearch {
 public:
  TensorSearch(const Pickle& pickle, const Limits& limits)
      : limits_(limits), budget_(kStepsPerOperation * pickle.operations() + kFreeSteps) {}

  absl::StatusOr<std::vector<Match>> From(const Pickled& top) {
    LC_RETURN_IF_ERROR(Visit(top));
    while (!path_.empty()) {
      Level& level = path_.back();
      if (level.next == level.entries.size()) {
        // One with no tensor stays in the set, and so is not searched again.
        if (matches_.size() > level.matches_before) skipped_.erase(level.object);
        path_.pop_back();
      } else {
        LC_RETURN_IF_ERROR(Visit(level.entries.Value(level.next++)));
      }
    }
    return std::move(matches_);
  }

 private:
  static constexpr std::uint64_t kStepsPerOperation = 8;
  static constexpr std::uint64_t kFreeSteps = 1 << 18;
  static constexpr std::uint64_t kStepsPerMatch = 16;
  static constexpr std::uint64_t kNameBytesPerStep = 16;

  struct Level {
    const Pickled* object;
    Entries entries;
    std::size_t matches_before;
    std::size_t next = 0;
  };

  absl::Status Spend(std::uint64_t steps) {
    if (steps > budget_) {
      return OverLimit("the pickle repeats its objects far more often than a checkpoint does");
    }
    budget_ -= steps;
    return absl::OkStatus();
  }

  absl::Status Visit(const Pickled& object) {
    LC_RETURN_IF_ERROR(Spend(1));
    if (IsPickledTensor(object))
      return IsNonNumericArray(object) ? absl::OkStatus() : AddMatch(object);
    if (const std::optional<Entries> entries = Entries::Of(object)) {
      if (!skipped_.insert(&object).second) return absl::OkStatus();
      path_.push_back({&object, *entries, matches_.size()});
      return limits_.Check(Limit::kNesting, path_.size());
    }
    LC_ASSIGN_OR_RETURN(const bool holds_storage, HoldsStorage(object));
    return holds_storage ? AddMatch(object) : absl::OkStatus();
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

  absl::Status AddMatch(const Pickled& object) {
    LC_RETURN_IF_ERROR(limits_.Check(Limit::kRecords, matches_.size() + 1));
    Match match{.object = &object};
    for (const Level& level : path_) {
      LC_ASSIGN_OR_RETURN(const std::string key, level.entries.Key(level.next - 1));
      LC_RETURN_IF_ERROR(Spend(1 + key.size() / kNameBytesPerStep));
      const bool is_top = &level == &path_.front();
      if (is_top) match.top_key_bytes = key.size();
      match.name += is_top ? key : "." + key;
    }
    matches_.push_back(std::move(match));
    return Spend(kStepsPerMatch);
  }

  const Limits& limits_;
  std::uint64_t budget_;
  std::vector<Level> path_;
  std::unordered_set<const Pickled*> skipped_;  // The containers on the path among them.
  std::unordered_set<const Pickled*> without_storage_;
  std::vector<Match> matches_;
};

// "ema, optimizer", safe to print.
std::string TopKeysOf(std::span<const Match> matches) {
  constexpr std::size_t kMaxShown = 8;
  std::set<std::string> keys;
  for (const Match& match : matches) {
    if (keys.size() == kMaxShown) return Cat(absl::StrJoin(keys, ", "), " and more");
    keys.insert(Printable(match.top_key()));
  }
  return absl::StrJoin(keys, ", ");
}

// Moves the matches that `is_inside` to the result, without `entry` in their names.
template <typename Predicate>
std::vector<Match> TakeEntry(std::vector<Match>& matches, std::string_view entry,
                             Predicate is_inside) {
  const auto inside = std::stable_partition(matches.begin(), matches.end(), std::not_fn(is_inside));
  std::vector<Match> taken(std::make_move_iterator(inside), std::make_move_iterator(matches.end()));
  matches.erase(inside, matches.end());
  for (Match& match : taken) {
    if (match.name != entry) match.name.erase(0, entry.size() + 1);
  }
  return taken;
}

absl::StatusOr<std::vector<Match>> ChooseEntry(std::vector<Match> matches,
                                               const std::optional<std::string>& wanted,
                                               std::vector<std::string>& warnings) {
  if (wanted == ".") return matches;
  if (wanted) {
    std::vector<Match> taken =
        TakeEntry(matches, *wanted, [prefix = *wanted + "."](const Match& match) {
          return (match.name + ".").starts_with(prefix);
        });
    if (!taken.empty()) return taken;
    return absl::NotFoundError(Cat("there is no tensor under \"", Printable(*wanted),
                                   "\", only under ", TopKeysOf(matches)));
  }
  for (const std::string_view entry : {"state_dict", "model_state_dict", "model"}) {
    std::vector<Match> taken = TakeEntry(matches, entry, [&](const Match& match) {
      return match.top_key() == entry && (match.name != entry || !IsPickledTensor(*match.object));
    });
    if (taken.empty()) continue;
    if (!matches.empty()) {
      warnings.push_back(Cat("only the entry ", entry,
                             " is read, and there are also tensors under ", TopKeysOf(matches),
                             "; name an entry to choose, or \".\" for all"));
    }
    return taken;
  }
  return matches;
}

// Tensors that are an attribute of another, or lie in a foreign object, have no name.
void WarnAboutUnreached(const Pickle& pickle, std::span<const Match> matches,
                        std::vector<std::string>& warnings) {
  std::unordered_set<const Pickled*> known;
  for (const Match& match : matches) {
    if (!IsPickledTensor(*match.object)) return;  // It leads to an error or a warning of its own.
    known.insert(IdentityOfTensor(*match.object));
  }
  const std::size_t reached = known.size();
  for (const Pickled& object : pickle.objects()) {
    if (IsPickledTensor(object) && !IsNonNumericArray(object))
      known.insert(IdentityOfTensor(object));
  }
  if (known.size() == reached) return;
  warnings.push_back(Cat("left out ", Counted(known.size() - reached, "tensor"),
                         " that no dict or list holds, but only another object"));
}

absl::Status ForeignObjectError(const Pickled& foreign) {
  if (foreign.kind() != Pickled::Kind::kCall) return Unsupported("this is a storage, not a tensor");
  return Unsupported("this is a whole ",
                     foreign.callee().empty() ? "module" : Printable(foreign.callee()),
                     " with tensors inside, which only its own code could take "
                     "out; save its state_dict() instead, or name another entry");
}

}  // namespace

absl::StatusOr<StateDict> ReadStateDict(const Pickle& pickle, const PickledFile& file,
                                        const OpenOptions& options) {
  LC_ASSIGN_OR_RETURN(std::vector<Match> matches,
                      TensorSearch(pickle, options.limits).From(pickle.top()));
  const bool is_one_object = matches.size() == 1 && matches[0].object == &pickle.top();
  StateDict state;
  if (matches.empty()) {
    const std::optional<Entries> entries = Entries::Of(pickle.top());
    if (entries && entries->size() == 0) return state;
    return WithErrorKind(ErrorKind::kUnsupported,
                         InvalidArgument("this Python pickle holds no tensor"));
  }

  WarnAboutUnreached(pickle, matches, state.warnings);
  LC_ASSIGN_OR_RETURN(matches, ChooseEntry(std::move(matches), options.entry, state.warnings));

  const Gatherer gatherer;
  for (Match& match : matches) {
    absl::StatusOr<Record> record = IsPickledTensor(*match.object)
                                        ? ReadPickledTensor(*match.object, file, options.limits)
                                        : ForeignObjectError(*match.object);
    if (!record.ok())
      return is_one_object ? record.status() : Annotate(Printable(match.name), record.status());
    if (!is_one_object) record->name = std::move(match.name);
    state.records.push_back(gatherer.Resolve(*std::move(record)));
  }
  return state;
}

}  // namespace loadcombine
