#include "convert/formats/pickle/tree_walk.h"

#include <algorithm>

#include "convert/formats/pickle/entries.h"
#include "convert/formats/pickle/pickle.h"
#include "core/interruption.h"
#include "core/saturating.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine {

const Node* Tree::Find(const Node& dict, std::string_view key) const {
  for (std::size_t i = 0; IsDict(dict) && i + 1 < dict.items.size(); i += 2) {
    const Node& each = nodes[dict.items[i]];
    if (each.kind == Node::Kind::kString && each.text == key) return &nodes[dict.items[i + 1]];
  }
  return nullptr;
}

std::string PathSegment(const Tree& tree, const Node& container, std::size_t item) {
  if (!IsDict(container)) return Cat(item);
  const Node& key = tree.nodes[container.items[item - item % 2]];
  if (key.kind == Node::Kind::kString) return key.text.substr(0, Pickled::kMaxKeptStringBytes);
  if (key.kind == Node::Kind::kInteger || key.kind == Node::Kind::kBool) return Cat(key.integer);
  return PositionalKey(item / 2);
}

absl::Status TreeWalk::Run(NodeId root) {
  extents_.resize(tree_.nodes.size());
  LC_RETURN_IF_ERROR(Visit(root));
  for (std::size_t steps = 0; !path_.empty(); ++steps) {
    LC_RETURN_IF_ERROR(CheckInterruptionAt(steps));
    LC_RETURN_IF_ERROR(Step());
  }
  return absl::OkStatus();
}

absl::Status TreeWalk::Visit(NodeId id) {
  if (id >= tree_.nodes.size()) return InvalidArgument("the tree has no node ", id);
  if (const Extent& known = extents_[id]; known.nodes > 0) {
    LC_RETURN_IF_ERROR(Repeat(id, known.is_open));
    return AddToParent(known.is_open ? Extent{.nodes = 1} : known);
  }

  const Node& node = tree_.nodes[id];
  if (IsDict(node) && node.items.size() % 2 != 0)
    return InvalidArgument("node ", id, " has a key without a value");
  LC_RETURN_IF_ERROR(limits_.Check(Limit::kNesting, path_.size()));
  LC_RETURN_IF_ERROR(Enter(id));
  extents_[id] = {.nodes = 1, .is_open = true};
  path_.push_back({id});
  return absl::OkStatus();
}

absl::Status TreeWalk::Step() {
  const NodeId id = path_.back().id;
  const Node& node = tree_.nodes[id];
  const std::size_t step = path_.back().next++;
  if (step < node.items.size()) return Visit(node.items[step]);

  switch (step - node.items.size()) {
    case 0:
      return EndItems(id);
    case 1:
      return node.contents ? Visit(*node.contents) : absl::OkStatus();
    case 2:
      return node.state ? Visit(*node.state) : absl::OkStatus();
    default:
      path_.pop_back();
      extents_[id].is_open = false;
      LC_RETURN_IF_ERROR(Leave(id));
      return AddToParent(extents_[id]);
  }
}

// A few bytes can make exponentially many paths, or stack up shared nodes far beyond the depth of
// the walk. That costs nothing here, but would stall whatever goes through the result.
absl::Status TreeWalk::AddToParent(const Extent& child) {
  if (path_.empty()) return absl::OkStatus();
  Extent& parent = extents_[path_.back().id];
  parent.nodes = SaturatingAdd(parent.nodes, child.nodes);
  parent.depth = std::max(parent.depth, child.depth + 1);
  LC_RETURN_IF_ERROR(limits_.Check(Limit::kNesting, parent.depth));
  if (parent.nodes <= limits_.Get(Limit::kPickle)) return absl::OkStatus();
  return Annotate("with each shared object counted wherever it appears",
                  limits_.Check(Limit::kPickle, parent.nodes));
}

std::string TreeWalk::Path() const {
  std::string path;
  bool is_first = true;
  for (const Level& level : path_) {
    const Node& node = tree_.nodes[level.id];
    // Contents and attributes have keys of their own.
    if (level.next > node.items.size()) continue;
    path +=
        Cat(std::exchange(is_first, false) ? "" : ".", PathSegment(tree_, node, level.next - 1));
  }
  return path;
}

absl::Status TreeWalk::AtPath(const absl::Status& failure) const {
  return failure.ok() || path_.empty() ? failure : Annotate(Printable(Path()), failure);
}

absl::StatusOr<std::optional<std::string>> NamingWalk::NewName() {
  constexpr std::uint64_t kFreeBytes = 16 << 20;
  constexpr std::uint64_t kBytesPerName = 1024;
  const std::string path = Path();
  name_bytes_ += path.size();
  if (name_bytes_ > kFreeBytes + kBytesPerName * uses_.size())
    return OverLimit("the paths to the tensors are far longer than a checkpoint's");

  std::size_t& uses = uses_[path];
  if (++uses == 1) return path.empty() ? std::nullopt : std::optional(path);
  while (!uses_.emplace(Cat(path, "#", uses), 1).second) ++uses;
  return Cat(path, "#", uses);
}

}  // namespace loadcombine
