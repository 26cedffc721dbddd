#include "convert/formats/distributed/entries.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "convert/formats/omissions.h"
#include "convert/formats/pickle/fields.h"
#include "convert/formats/pickle/nested_checkpoint.h"
#include "convert/formats/pickle/state_dict.h"
#include "core/interruption.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/names.h"

namespace loadcombine {
namespace {

const std::string& TopKeyOfEntry(const FlatEntry& entry) {
  return std::get<std::string>(entry.path[0]);
}

absl::Status NothingUnder(const std::string& wanted, std::span<const FlatEntry> entries) {
  constexpr std::size_t kMaxShown = 8;
  std::set<std::string> keys;
  for (const FlatEntry& entry : entries) {
    if (entry.read_tensor) keys.insert(TopKeyOfEntry(entry));
  }
  return absl::NotFoundError(
      Cat("there is no tensor under \"", Printable(wanted), "\", only under ",
          ListOfNames(std::vector<std::string>(keys.begin(), keys.end()), kMaxShown)));
}

// Which entries a flat read takes.
class EntryChoice {
 public:
  EntryChoice(std::span<const FlatEntry> entries, const std::optional<std::string>& wanted)
      : is_default_(!wanted) {
    if (wanted != ".") chosen_ = wanted;
    if (wanted) return;

    const auto is_weight = [&](const FlatEntry& each) { return each.read_tensor && Takes(each); };
    for (const std::string_view usual : kUsualEntries) {
      chosen_ = usual;
      if (std::ranges::any_of(entries, is_weight)) return;
    }
    chosen_ = std::nullopt;
  }

  // A model's own names often start with "model.", so the default goes by the keys.
  bool Takes(const FlatEntry& entry) const {
    if (!chosen_) return true;
    if (!is_default_) return IsAtOrUnder(entry.name, *chosen_);
    return entry.path.size() > 1 && TopKeyOfEntry(entry) == *chosen_;
  }

  std::string NameOfTaken(const FlatEntry& entry) const {
    return !chosen_ || entry.name == *chosen_ ? entry.name : entry.name.substr(chosen_->size() + 1);
  }

  // It stands for all under the same key at the top, where that is exact.
  Omission OmissionOf(const FlatEntry& entry) const {
    const std::string chosen = chosen_.value_or("");
    const std::string& top = TopKeyOfEntry(entry);
    return {IsAtOrUnder(chosen, top) ? entry.name : top,
            is_default_ ? Cat("only the entry ", chosen,
                              " is read; name an entry to choose, or \".\" for all")
                        : kAnotherEntryChosen,
            /*is_harmless=*/!is_default_};
  }

 private:
  bool is_default_;
  std::optional<std::string> chosen_;  // Nothing for all.
};

// As the frameworks unflatten: a string key makes a dict, and a position a list, in which the
// places that no entry takes hold None.
class EntryTreeBuilder {
 public:
  explicit EntryTreeBuilder(const Limits& limits) : limits_(limits) {
    nodes() = {{.kind = Node::Kind::kDict}, {.kind = Node::Kind::kNone}};
  }

  absl::Status Add(const FlatEntry& entry) {
    NodeId holder = kRoot;
    for (std::size_t i = 0; i + 1 < entry.path.size(); ++i) {
      const bool is_list = std::holds_alternative<std::int64_t>(entry.path[i + 1]);
      const Node::Kind kind = is_list ? Node::Kind::kList : Node::Kind::kDict;
      const auto known = children_.find({holder, entry.path[i]});
      if (known != children_.end() && known->second.container_kind != kind) return Clash();
      const NodeId child = known != children_.end() ? known->second.id : Append({.kind = kind});
      if (known == children_.end()) LC_RETURN_IF_ERROR(Put(holder, entry.path[i], {child, kind}));
      holder = child;
    }

    if (children_.contains({holder, entry.path.back()})) return Clash();
    LC_ASSIGN_OR_RETURN(const NodeId leaf, entry.read_tensor ? AddTensor(entry) : AddValue(entry));
    return Put(holder, entry.path.back(), {leaf});
  }

  PickledTree Finish() && { return std::move(result_); }

 private:
  static constexpr NodeId kRoot = 0;
  static constexpr NodeId kNone = 1;

  struct Child {
    NodeId id;
    std::optional<Node::Kind> container_kind;  // Nothing for an entry's own node.
  };

  static absl::Status Clash() { return Malformed("its keys clash with those of another entry"); }

  std::vector<Node>& nodes() { return result_.tree.nodes; }

  NodeId Append(Node node) {
    nodes().push_back(std::move(node));
    return nodes().size() - 1;
  }

  absl::Status Put(NodeId holder, const EntryKey& key, const Child& child) {
    children_.emplace(std::pair(holder, key), child);
    if (const auto* text = std::get_if<std::string>(&key)) {
      const NodeId key_id = Append({.kind = Node::Kind::kString, .text = *text});
      nodes()[holder].items.insert(nodes()[holder].items.end(), {key_id, child.id});
      return limits_.Check(Limit::kPickle, nodes().size());
    }

    std::vector<NodeId>& items = nodes()[holder].items;
    const auto position = static_cast<std::size_t>(std::get<std::int64_t>(key));
    if (position >= items.size()) {
      list_items_ += position + 1 - items.size();
      LC_RETURN_IF_ERROR(limits_.Check(Limit::kPickle, list_items_));
      items.resize(position + 1, kNone);
    }
    items[position] = child.id;
    return absl::OkStatus();
  }

  absl::StatusOr<NodeId> AddTensor(const FlatEntry& entry) {
    LC_ASSIGN_OR_RETURN(WholeTensor tensor, entry.read_tensor());
    result_.records.push_back(std::move(tensor.record));
    return Append({.kind = Node::Kind::kTensor,
                   .integer = std::ssize(result_.records) - 1,
                   .text = std::move(tensor.variable)});
  }

  // Appends the value's own tree, with all its positions moved.
  absl::StatusOr<NodeId> AddValue(const FlatEntry& entry) {
    LC_ASSIGN_OR_RETURN(Checkpoint value, entry.read_value());
    const NodeId root = nodes().size();
    Tree tree = std::move(value.tree).value_or(Tree{{Node()}});
    for (Node& node : tree.nodes) {
      for (NodeId& item : node.items) item += root;
      if (node.contents) *node.contents += root;
      if (node.state) *node.state += root;
      if (node.kind == Node::Kind::kTensor || node.kind == Node::Kind::kArray)
        node.integer += std::ssize(result_.records);
      Append(std::move(node));
    }
    std::ranges::move(value.records, std::back_inserter(result_.records));
    std::ranges::move(value.arrays, std::back_inserter(result_.records));
    LC_RETURN_IF_ERROR(limits_.Check(Limit::kRecords, result_.records.size()));
    return root;
  }

  const Limits& limits_;
  PickledTree result_;
  std::map<std::pair<NodeId, EntryKey>, Child> children_;
  std::uint64_t list_items_ = 0;
};

}  // namespace

std::unordered_map<std::string_view, const Pickled*> KeysByName(const Pickled& mapping) {
  std::unordered_map<std::string_view, const Pickled*> keys;
  const auto pairs = PairsOf(mapping);
  for (std::size_t i = 0; i < pairs.size(); i += 2)
    keys.emplace(pairs[i]->text().value_or(""), pairs[i + 1]);
  return keys;
}

std::vector<EntryKey> PathOfEntry(std::string_view name, const Pickled* keys) {
  if (keys == nullptr || !(*keys)[0].text()) return {std::string(name)};
  std::vector<EntryKey> path;
  std::string spelled;
  for (const Pickled* key : keys->items()) {
    const std::int64_t position = key->integer().value_or(-1);
    if ((!key->text() && position < 0) || spelled.size() > name.size()) return {std::string(name)};
    const std::string text = position < 0 ? Cat(key->text().value_or("")) : Cat(position);
    spelled += path.empty() ? text : "." + text;
    path.push_back(position < 0 ? EntryKey(text) : EntryKey(position));
  }
  if (spelled != name) return {std::string(name)};
  return path;
}

absl::StatusOr<Checkpoint> ListEntries(std::span<const FlatEntry> entries,
                                       const OpenOptions& options) {
  const EntryChoice choice(entries, options.entry);
  Checkpoint checkpoint;
  std::set<std::string> omitted;
  for (const FlatEntry& entry : entries) {
    LC_RETURN_IF_ERROR(CheckInterruption());
    if (!choice.Takes(entry)) {
      Omission omission = choice.OmissionOf(entry);
      if (omitted.insert(omission.name).second) checkpoint.omitted.push_back(std::move(omission));
    } else if (!entry.read_tensor) {
      checkpoint.omitted.push_back({entry.name, "only the entries that are tensors are read"});
    } else {
      absl::StatusOr<WholeTensor> tensor = entry.read_tensor();
      if (!tensor.ok()) return Annotate(Printable(entry.name), tensor.status());
      const std::string name = choice.NameOfTaken(entry);
      checkpoint.records.emplace_back(std::move(tensor->record)).name = name;
      if (!tensor->variable.empty()) checkpoint.variables[name] = tensor->variable;
    }
  }

  if (!checkpoint.records.empty() || entries.empty()) return checkpoint;
  if (options.entry.value_or(".") != ".") return NothingUnder(options.entry.value_or(""), entries);
  return WithErrorKind(ErrorKind::kUnsupported, InvalidArgument("the checkpoint holds no tensor"));
}

absl::StatusOr<Checkpoint> NestEntries(std::span<const FlatEntry> entries,
                                       const OpenOptions& options) {
  const std::string wanted = options.entry.value_or(".");
  EntryTreeBuilder builder(options.limits);
  bool is_found = wanted == ".";
  for (const FlatEntry& entry : entries) {
    LC_RETURN_IF_ERROR(CheckInterruption());
    if (wanted != "." && !IsAtOrUnder(entry.name, wanted) && !IsAtOrUnder(wanted, entry.name))
      continue;
    is_found = true;
    LC_RETURN_IF_ERROR(Annotate(Printable(entry.name), builder.Add(entry)));
  }
  if (!is_found) return NothingUnder(wanted, entries);
  return NestedCheckpoint(std::move(builder).Finish(), options);
}

}  // namespace loadcombine
