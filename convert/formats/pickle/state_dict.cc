#include "convert/formats/pickle/state_dict.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "convert/formats/omissions.h"
#include "convert/formats/pickle/entries.h"
#include "convert/formats/pickle/tensor_parts.h"
#include "convert/formats/pickle/tensor_search.h"
#include "convert/views/gatherer.h"
#include "core/interruption.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine {
namespace {

constexpr const char* kNotATensor = "only the tensors in dicts and lists are read";
constexpr const char* kNotInStateDict = "a module gives only what its state_dict() would";

// "ema and optimizer", safe to print.
std::string TopKeysOf(std::span<const Match> matches) {
  constexpr std::size_t kMaxShown = 8;
  std::set<std::string_view> keys;
  for (const Match& match : matches) keys.insert(match.top_key());
  return ListOfNames(std::vector<std::string>(keys.begin(), keys.end()), kMaxShown);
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

// Lists the tensors outside `entry` by their keys at the top, where that is exact. Such a key then
// stands for the other values under it too.
void OmitOutside(SearchResult& found, std::string_view entry, const Omission& pattern,
                 std::vector<Omission>& omitted) {
  std::unordered_set<std::string_view> seen;
  for (const Match& match : found.tensors) {
    const bool leads_to_entry = entry.starts_with(Cat(match.top_key(), "."));
    const std::string_view name = leads_to_entry ? std::string_view(match.name) : match.top_key();
    if (seen.insert(name).second) omitted.emplace_back(pattern).name = name;
  }
  std::erase_if(found.others, [&](const Match& other) { return seen.contains(other.top_key()); });
}

// Leaves in `found` only what lies in the entry. All else is harmless if the caller chose that.
absl::Status ChooseEntry(SearchResult& found, const std::optional<std::string>& wanted,
                         StateDict& state) {
  std::vector<Match>& matches = found.tensors;
  if (wanted == ".") return absl::OkStatus();
  if (wanted) {
    const auto is_inside = [&](const Match& match) { return IsAtOrUnder(match.name, *wanted); };
    std::vector<Match> taken = TakeEntry(matches, *wanted, is_inside);
    if (taken.empty()) {
      return absl::NotFoundError(Cat("there is no tensor under \"", Printable(*wanted),
                                     "\", only under ", TopKeysOf(matches)));
    }
    OmitOutside(found, *wanted, {.reason = kAnotherEntryChosen, .is_harmless = true},
                state.omitted);
    for (Match& other : found.others) other.is_harmless |= !is_inside(other);
    matches = std::move(taken);
    return absl::OkStatus();
  }

  for (const std::string_view entry : kUsualEntries) {
    const auto is_inside = [&](const Match& match) {
      return match.top_key() == entry && (match.name != entry || !IsPickledTensor(*match.object));
    };
    // Numbers alone are a model's settings.
    const auto is_weight = [&](const Match& match) {
      return is_inside(match) && !IsNumpyNumber(*match.object);
    };
    if (std::ranges::none_of(matches, is_weight)) continue;

    std::vector<Match> taken = TakeEntry(matches, entry, is_inside);
    const std::string reason =
        Cat("only the entry ", entry, " is read, and there are also tensors under ",
            TopKeysOf(matches), "; name an entry to choose, or \".\" for all");
    OmitOutside(found, entry, {.reason = reason}, state.omitted);
    matches = std::move(taken);
    break;
  }
  return absl::OkStatus();
}

// Tensors that are neither found nor inside something that is named as left out, such as those that
// a container's class takes as arguments.
absl::Status OmitUnreached(const Pickle& pickle, const SearchResult& found,
                           std::vector<Omission>& omitted) {
  std::unordered_set<const Pickled*> known;
  std::vector<const Pickled*> waiting;
  std::size_t steps = 0;
  for (const Match& match : found.tensors) {
    LC_RETURN_IF_ERROR(CheckInterruptionAt(steps++));
    if (IsDenseTensor(*match.object)) {
      known.insert(IdentityOfTensor(*match.object));
    } else {
      waiting.push_back(match.object);
    }
  }
  for (const Match& other : found.others) {
    if (!other.is_harmless) waiting.push_back(other.object);
  }

  std::unordered_set<const Pickled*> covered;
  while (!waiting.empty()) {
    LC_RETURN_IF_ERROR(CheckInterruptionAt(steps++));
    const Pickled* next = waiting.back();
    waiting.pop_back();
    if (next->items().empty() || !covered.insert(next).second) continue;
    waiting.insert(waiting.end(), next->items().begin(), next->items().end());
  }

  for (const Pickled& object : pickle.objects()) {
    LC_RETURN_IF_ERROR(CheckInterruptionAt(steps++));
    if (IsPickledTensor(object) && !covered.contains(&object) &&
        known.insert(IdentityOfTensor(object)).second)
      omitted.push_back(
          {Cat("the tensor at offset ", object.offset(), " of the pickle"), kNotATensor});
  }
  return absl::OkStatus();
}

// Makes the records of the matches. That is one for each, but for a tensor that comes as its parts.
class RecordMaker {
 public:
  // Borrows all.
  RecordMaker(std::span<const Match> matches, const PickledFile& file, const Limits& limits)
      : matches_(matches), file_(file), limits_(limits) {}

  // The top has no name. Errors say nothing of the place.
  absl::Status Add(const Match& match, bool is_top, std::vector<Record>& records) {
    const auto add = [&](Record record, std::optional<std::string> name) {
      record.name = std::move(name);
      records.push_back(gatherer_.Resolve(std::move(record)));
      return limits_.Check(Limit::kRecords, records.size());
    };

    LC_ASSIGN_OR_RETURN(std::optional<CompositeTensor> composite,
                        ReadCompositeTensor(*match.object, file_, limits_));
    const std::string prefix = is_top || !composite ? "" : match.name + ".";
    if (composite && !IsAnyNameTaken(prefix, *composite)) {
      for (TensorPart& part : composite->parts)
        LC_RETURN_IF_ERROR(add(std::move(part.record), Cat(prefix, part.name)));
      return absl::OkStatus();
    }

    LC_ASSIGN_OR_RETURN(Record record, RecordOf(*match.object));
    if (is_top && record.unsupported && !IsPickledTensor(*match.object))
      return Unsupported(record.unsupported->reason);
    return add(std::move(record), is_top ? std::nullopt : std::optional(match.name));
  }

 private:
  absl::StatusOr<Record> RecordOf(const Pickled& object) const {
    const std::optional<DataType> dtype = TensorTypeOfNumber(object);
    std::optional<Record> number = dtype ? RecordOfNumber(object, *dtype, file_) : std::nullopt;
    if (number) return *std::move(number);
    return ReadPickledTensor(object, file_, limits_);
  }

  // A tensor that has the name in the file keeps it.
  bool IsAnyNameTaken(const std::string& prefix, const CompositeTensor& composite) {
    if (names_.empty()) {
      for (const Match& match : matches_) names_.insert(match.name);
    }
    return std::ranges::any_of(composite.parts, [&](const TensorPart& part) {
      return names_.contains(Cat(prefix, part.name));
    });
  }

  std::span<const Match> matches_;
  const PickledFile& file_;
  const Limits& limits_;
  const Gatherer gatherer_;
  std::unordered_set<std::string_view> names_;  // Of the matches, filled when first needed.
};

}  // namespace

bool SaysItIsOfOneRank(const Pickled& top) {
  const Pickled& state = top.kind() == Pickled::Kind::kCall ? top.contents() : top;
  const Pickled& arguments = state.Find("args").state();
  return state.Find("mp_world_size").integer() > 1 ||
         arguments.Find("tensor_model_parallel_size").integer() > 1 ||
         arguments.Find("pipeline_model_parallel_size").integer() > 1;
}

absl::StatusOr<StateDict> ReadStateDict(const Pickle& pickle, const PickledFile& file,
                                        const OpenOptions& options) {
  LC_ASSIGN_OR_RETURN(SearchResult found, SearchForTensors(pickle, options.limits));
  const bool is_one_object = found.tensors.size() == 1 && found.tensors[0].object == &pickle.top();
  StateDict state;
  if (found.tensors.empty()) {
    const std::optional<Entries> entries = Entries::Of(pickle.top());
    if (entries && entries->size() == 0) return state;
    return WithErrorKind(ErrorKind::kUnsupported,
                         InvalidArgument("this Python pickle holds no tensor"));
  }

  if (SaysItIsOfOneRank(pickle.top())) state.omitted.push_back(OmittedRanks());
  LC_RETURN_IF_ERROR(OmitUnreached(pickle, found, state.omitted));
  LC_RETURN_IF_ERROR(ChooseEntry(found, options.entry, state));
  for (Match& other : found.others) {
    state.omitted.push_back({std::move(other.name),
                             other.is_of_module ? kNotInStateDict : kNotATensor,
                             other.is_harmless});
  }
  if (found.has_modules)
    state.omitted.push_back({"the modules' settings", kNotInStateDict, /*is_harmless=*/true});
  if (found.unnamed_others > 0)
    state.omitted.push_back(
        {Cat("a further ", Counted(found.unnamed_others, "value")), kNotATensor});

  RecordMaker maker(found.tensors, file, options.limits);
  std::vector<std::string> misnamed;
  for (const Match& match : found.tensors) {
    const absl::Status added = maker.Add(match, is_one_object, state.records);
    if (!added.ok()) return is_one_object ? added : Annotate(Printable(match.name), added);
    if (match.name.find(kPositionalKeyPrefix) != std::string::npos) misnamed.push_back(match.name);
  }

  if (!misnamed.empty()) {
    state.warnings.push_back(
        Cat("a key that is neither a string nor an integer is replaced by its position in ",
            ListOfNames(misnamed)));
  }
  return state;
}

}  // namespace loadcombine
