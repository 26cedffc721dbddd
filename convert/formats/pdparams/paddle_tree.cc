#include "convert/formats/pdparams/paddle_tree.h"

#include <bit>
#include <set>
#include <tuple>

#include "convert/formats/pdparams/pdparams.h"
#include "convert/formats/pickle/tree_walk.h"
#include "convert/views/payloads.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine {
namespace {

// The nodes that Paddle looks at. It goes through the values of plain containers, and no further.
std::vector<bool> SeenByPaddle(const Tree& tree) {
  std::vector<bool> seen(tree.nodes.size());
  seen[0] = true;
  for (std::vector<NodeId> waiting = {0}; !waiting.empty();) {
    const Node& node = tree.nodes[waiting.back()];
    waiting.pop_back();
    if (node.kind == Node::Kind::kObject || node.kind == Node::Kind::kFrozenSet) continue;
    const std::size_t stride = IsDict(node) ? 2 : 1;
    for (std::size_t i = stride - 1; i < node.items.size(); i += stride) {
      if (!seen[node.items[i]]) waiting.push_back(node.items[i]);
      seen[node.items[i]] = true;
    }
  }
  return seen;
}

bool IsNamedArray(const Tree& tree, const Node& node) {
  return node.kind == Node::Kind::kTuple && node.items.size() == 2 &&
         tree.nodes[node.items[0]].kind == Node::Kind::kString &&
         tree.nodes[node.items[1]].kind == Node::Kind::kArray;
}

// Reading.

// The entries of the dict at the top, by their keys. It borrows the keys' text.
class TopEntries {
 public:
  explicit TopEntries(Tree& tree) : tree_(tree), items_(tree.nodes[0].items) {
    for (std::size_t i = 0; i < items_.size(); i += 2) positions_[KeyOfNode(items_[i])] = i;
  }

  Node* Find(NodeId key) const {
    const auto entry = positions_.find(KeyOfNode(key));
    return entry != positions_.end() ? &tree_.nodes[items_[entry->second + 1]] : nullptr;
  }

  std::optional<NodeId> Take(NodeId key) { return Take(KeyOfNode(key)); }
  std::optional<NodeId> Take(std::string_view key) { return Take({Node::Kind::kString, 0, key}); }

  void Add(NodeId key, NodeId value) {
    Take(key);
    positions_[KeyOfNode(key)] = items_.size();
    items_.insert(items_.end(), {key, value});
  }

  // Gives the dict the entries that are left, in their order.
  void Store() const {
    std::vector<NodeId> kept;
    for (std::size_t i = 0; i < items_.size(); i += 2) {
      if (items_[i] != kTaken) kept.insert(kept.end(), {items_[i], items_[i + 1]});
    }
    tree_.nodes[0].items = std::move(kept);
  }

 private:
  using Key = std::tuple<Node::Kind, std::int64_t, std::string_view>;
  static constexpr NodeId kTaken = SIZE_MAX;

  // Scalars are compared by value. A pickle has any other key once, and refers to it again.
  Key KeyOfNode(NodeId id) const {
    const Node& key = tree_.nodes[id];
    if (key.kind == Node::Kind::kFloat)
      return {key.kind, std::bit_cast<std::int64_t>(key.real), ""};
    if (!key.items.empty() || HasPayload(key)) return {Node::Kind::kObject, id, ""};
    return {key.kind, key.integer, key.text};
  }

  std::optional<NodeId> Take(const Key& key) {
    const auto entry = positions_.extract(key);
    if (entry.empty()) return std::nullopt;
    items_[entry.mapped()] = kTaken;
    return items_[entry.mapped() + 1];
  }

  Tree& tree_;
  std::vector<NodeId> items_;
  std::map<Key, std::size_t> positions_;
};

// `layout` has an array's shape, and the keys of its pieces. The first piece becomes the array.
absl::StatusOr<NodeId> JoinArray(PickledTree& read, TopEntries& top, const Node& layout,
                                 std::set<NodeId>& used, const Limits& limits) {
  const absl::Status damaged = DataLoss("its pieces do not add up to it; the file is damaged");
  const Node* keys = read.tree.Find(layout, "slices");
  const Node* sizes = read.tree.Find(layout, "OriginShape");
  if (keys == nullptr || sizes == nullptr || keys->items.empty()) return damaged;

  std::vector<Record> pieces;
  NodeId first = 0;
  for (const NodeId key : keys->items) {
    const NodeId id = top.Take(key).value_or(0);
    if (read.tree.nodes[id].kind != Node::Kind::kArray || !used.insert(id).second) return damaged;
    if (pieces.empty()) first = id;
    pieces.push_back(read.records[read.tree.nodes[id].integer]);
    if (pieces.back().dtype != pieces[0].dtype) return damaged;
  }

  Record whole = Joined(std::move(pieces));
  LC_RETURN_IF_ERROR(limits.Check(Limit::kRank, sizes->items.size()));
  whole.shape.clear();
  for (const NodeId size : sizes->items) {
    if (read.tree.nodes[size].kind != Node::Kind::kInteger) return damaged;
    whole.shape.push_back(read.tree.nodes[size].integer);
  }
  if (ByteSize(whole.dtype, whole.shape).value_or(UINT64_MAX) != whole.bytes) return damaged;
  read.records[read.tree.nodes[first].integer] = std::move(whole);
  return first;
}

// True if the dict at the top has a table of names.
absl::StatusOr<bool> ApplyTables(PickledTree& read, const Limits& limits) {
  std::vector<Node>& nodes = read.tree.nodes;
  TopEntries top(read.tree);
  const std::optional<NodeId> layouts = top.Take(kPieceTableKey);
  const std::optional<NodeId> names = top.Take(kVariableTableKey);
  if ((layouts && !IsDict(nodes[*layouts])) || (names && !IsDict(nodes[*names])))
    return DataLoss("one of Paddle's tables is not a dict; the file is damaged");

  const auto items_of = [&](std::optional<NodeId> table) {
    return table ? nodes[*table].items : std::vector<NodeId>();
  };
  std::set<NodeId> used;
  const std::vector<NodeId> split = items_of(layouts);
  for (std::size_t i = 0; i < split.size(); i += 2) {
    const absl::StatusOr<NodeId> array = JoinArray(read, top, nodes[split[i + 1]], used, limits);
    if (!array.ok()) return Annotate(Printable(nodes[split[i]].text), array.status());
    top.Add(split[i], *array);
  }

  // The nodes change only after the last lookup, since the entries borrow from them.
  const std::vector<NodeId> named = items_of(names);
  std::map<Node*, NodeId> tensors;
  for (std::size_t i = 0; i < named.size(); i += 2) {
    Node* value = top.Find(named[i]);
    if (value != nullptr && value->kind == Node::Kind::kArray) tensors.emplace(value, named[i + 1]);
  }
  top.Store();
  for (const auto& [tensor, name] : tensors) {
    tensor->kind = Node::Kind::kTensor;
    if (nodes[name].kind == Node::Kind::kString)
      tensor->text = nodes[name].text.substr(0, Pickled::kMaxKeptStringBytes);
  }
  return names.has_value();
}

// Writing.

// Finds the first node that paddle.load would not give back, and names the tensors that have no
// name by their paths.
class PaddleCheck final : public TreeWalk {
 public:
  PaddleCheck(Tree& checked, std::span<const Record> headers, const Limits& bounds)
      : TreeWalk(checked, bounds), nodes_(checked.nodes), headers_(headers) {
    for (NodeId id = 0; id < nodes_.size(); ++id) {
      const Node& node = nodes_[id];
      has_named_array_ |=
          seen_[id] && (node.kind == Node::Kind::kTensor || IsNamedArray(checked, node));
    }
  }

  bool is_state_dict() const { return is_state_dict_; }

 private:
  using Kind = Node::Kind;

  bool IsStateDict() const {
    if (!IsDict(nodes_[0])) return false;
    Tree rest;  // The structure alone, without the tensors at the top.
    for (const Node& node : nodes_) rest.nodes.push_back({.kind = node.kind, .items = node.items});
    std::vector<NodeId>& items = rest.nodes[0].items;
    for (std::size_t i = 1; i < items.size(); i += 2) {
      if (nodes_[items[i]].kind == Kind::kTensor) items[i] = 0;
      if (!IsDict(nodes_[items[i]])) return false;
    }
    const std::vector<bool> seen = SeenByPaddle(rest);
    for (NodeId id = 0; id < nodes_.size(); ++id) {
      if (seen[id] && nodes_[id].kind == Kind::kTensor) return false;
    }
    return true;
  }

  absl::Status Enter(NodeId id) override {
    Node& node = nodes_[id];
    if (node.kind == Kind::kTensor && node.text.empty()) node.text = id == 0 ? "tensor" : Path();
    return AtPath(HasPayload(node) ? CheckPayload(id) : CheckIterable(id));
  }

  absl::Status CheckPayload(NodeId id) const {
    const Node& node = nodes_[id];
    if (node.kind == Kind::kTensor && !seen_[id])
      return InvalidArgument("Paddle restores a tensor only as a value in dicts, lists and tuples");
    if (node.state) return InvalidArgument("a tensor's attributes cannot be saved");

    const DataType dtype = headers_[node.integer].dtype;
    const bool becomes_tensor =
        node.kind == Kind::kTensor || (seen_[id] && !is_state_dict_ && !has_named_array_);
    if (becomes_tensor ? PdparamsCodeOf(dtype) : NumpyCodeOf(dtype)) return absl::OkStatus();
    return InvalidArgument("Paddle cannot read a tensor of ", NameOf(dtype), " from a pickle");
  }

  // Outside a state dict, paddle.load raises for what it can iterate and does not know.
  absl::Status CheckIterable(NodeId id) const {
    const Node& node = nodes_[id];
    const bool is_iterable = node.kind == Kind::kBytes || node.kind == Kind::kByteArray ||
                             node.kind == Kind::kFrozenSet ||
                             (node.kind == Kind::kObject && node.text == "collections.Counter");
    if (!is_iterable || !seen_[id] || is_state_dict_) return absl::OkStatus();
    return InvalidArgument(
        "paddle.load refuses bytes, a frozenset or a Counter here; use a list, a set or a dict");
  }

  std::vector<Node>& nodes_;
  std::span<const Record> headers_;
  const std::vector<bool> seen_ = SeenByPaddle(tree());
  const bool is_state_dict_ = IsStateDict();
  bool has_named_array_ = false;
};

NodeId AddNode(Tree& tree, Node node) {
  tree.nodes.push_back(std::move(node));
  return tree.nodes.size() - 1;
}

NodeId AddString(Tree& tree, std::string_view text) {
  return AddNode(tree, {.kind = Node::Kind::kString, .text = Cat(text)});
}

void AddNameTable(Tree& tree) {
  Node table{.kind = Node::Kind::kDict};
  const std::vector<NodeId> items = tree.nodes[0].items;
  for (std::size_t i = 0; i < items.size(); i += 2) {
    if (const Node& value = tree.nodes[items[i + 1]]; value.kind == Node::Kind::kTensor)
      table.items.insert(table.items.end(), {items[i], AddString(tree, value.text)});
  }
  for (Node& node : tree.nodes) {
    if (node.kind == Node::Kind::kTensor) node.kind = Node::Kind::kArray;
  }

  const NodeId key = AddString(tree, kVariableTableKey);
  const NodeId value = AddNode(tree, std::move(table));
  Node& top = tree.nodes[0];
  top.items.insert(top.items.end(), {key, value});
  if (!top.state) top.kind = Node::Kind::kDict;
}

// Each becomes tuple((name, array)).
void PairTensorsWithNames(Tree& tree) {
  for (NodeId id = 0; id < tree.nodes.size(); ++id) {
    if (tree.nodes[id].kind != Node::Kind::kTensor) continue;
    const NodeId name = AddString(tree, tree.nodes[id].text);
    const NodeId array =
        AddNode(tree, {.kind = Node::Kind::kArray, .integer = tree.nodes[id].integer});
    const NodeId pair = AddNode(tree, {.kind = Node::Kind::kTuple, .items = {name, array}});
    tree.nodes[id] = {.kind = Node::Kind::kObject, .text = "builtins.tuple", .items = {pair}};
  }
}

}  // namespace

absl::Status RestorePaddleTensors(PickledTree& read, const Limits& limits) {
  Tree& tree = read.tree;
  if (IsDict(tree.nodes[0])) {
    LC_ASSIGN_OR_RETURN(const bool has_names, ApplyTables(read, limits));
    if (has_names) return absl::OkStatus();
  }

  const std::vector<bool> seen = SeenByPaddle(tree);
  bool has_pairs = false;
  for (NodeId id = 0; id < seen.size(); ++id) {
    Node& node = tree.nodes[id];
    if (!seen[id] || !IsNamedArray(tree, node)) continue;
    node = {.kind = Node::Kind::kTensor,
            .integer = tree.nodes[node.items[1]].integer,
            .text = tree.nodes[node.items[0]].text.substr(0, Pickled::kMaxKeptStringBytes)};
    has_pairs = true;
  }
  for (NodeId id = 0; id < seen.size() && !has_pairs; ++id) {
    if (seen[id] && tree.nodes[id].kind == Node::Kind::kArray)
      tree.nodes[id].kind = Node::Kind::kTensor;
  }
  return absl::OkStatus();
}

absl::StatusOr<Tree> AsPaddleSaves(Tree tree, std::span<const Record> headers,
                                   const Limits& limits) {
  for (const std::string_view key : {kVariableTableKey, kPieceTableKey}) {
    if (tree.Find(tree.nodes[0], key) != nullptr)
      return InvalidArgument(key, ": Paddle keeps this key for a table of its own");
  }
  // As a bare array, bfloat16 would come back as integers.
  for (Node& node : tree.nodes) {
    if (node.kind == Node::Kind::kArray && headers[node.integer].dtype == DataType::kBFloat16)
      node.kind = Node::Kind::kTensor;
  }

  PaddleCheck check(tree, headers, limits);
  LC_RETURN_IF_ERROR(check.Run());
  if (check.is_state_dict()) {
    AddNameTable(tree);
  } else {
    PairTensorsWithNames(tree);
  }
  return tree;
}

}  // namespace loadcombine
