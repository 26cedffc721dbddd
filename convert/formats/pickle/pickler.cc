// pickle.cc has the names of the operations.
#include "convert/formats/pickle/pickler.h"

#include <array>
#include <bit>

#include "convert/formats/pickle/tree_walk.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine {
namespace {

using std::string_view_literals::operator""sv;

template <typename Integer>
std::string Operation(std::string_view code, Integer operand) {
  return Cat(code, std::string_view(reinterpret_cast<const char*>(&operand), sizeof(operand)));
}

// NumPy 2 still reads this name of NumPy 1's, which could not read the new one.
constexpr std::string_view kEmptyArray =
    "cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85"
    "C\1b\x87R"sv;
// The tuple (None, None, None, -1, -1, 0) ends the state of a dtype with no fields.
constexpr std::string_view kEndOfDtypeState = "NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb"sv;

std::string PickledDtype(std::string_view code, bool has_byte_order) {
  return Cat("cnumpy\ndtype\n", PickledText(code), "\x89\x88\x87R(K\3",
             PickledText(has_byte_order ? "<" : "|"), kEndOfDtypeState);
}

struct WritableClass {
  std::string_view name;
  std::string_view call = "R";  // REDUCE, or NEWOBJ for a class that Python pickles so.
};

// These are plain values, so a tree from a stranger's file cannot make the new file call anything
// else.
constexpr auto kWritableClasses = std::to_array<WritableClass>({
    {"argparse.Namespace", "\x81"},
    {"builtins.complex"},
    {"builtins.tuple"},
    {"collections.Counter"},
    {"numpy.core.multiarray.scalar"},
    {"numpy._core.multiarray.scalar"},
    {"numpy.dtype"},
    {"paddle.base.libpaddle.GeneratorState", "\x81"},
    {"pathlib.PosixPath"},
});

const WritableClass* FindWritableClass(std::string_view name) {
  for (const WritableClass& each : kWritableClasses) {
    if (each.name == name) return &each;
  }
  return nullptr;
}

std::string PickledGlobal(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  return Cat("c", name.substr(0, dot), "\n", name.substr(dot + 1), "\n");
}

std::string PickledBytes(std::string_view bytes) {
  return Cat(Operation("\x8e", std::uint64_t{bytes.size()}), bytes);
}

// A node is put in the memo when it is complete, and only if it is referred to again.
class TreePickler final : public TreeWalk {
 public:
  TreePickler(const Tree& source, std::span<const Record> headers, const Limits& bounds)
      : TreeWalk(source, bounds), headers_(headers) {
    for (const Node& node : source.nodes) {
      for (const NodeId item : node.items) ++references_[item];
      if (node.state) ++references_[*node.state];
    }
  }

  absl::StatusOr<PickleSkeleton> Write() {
    skeleton_.pieces = {""};
    LC_RETURN_IF_ERROR(Emit("\x80\x04"));
    LC_RETURN_IF_ERROR(Run());
    LC_RETURN_IF_ERROR(Emit("."));
    return std::move(skeleton_);
  }

 private:
  using Kind = Node::Kind;

  absl::Status Emit(std::string_view bytes, std::uint64_t operations = 1) {
    skeleton_.pieces.back() += bytes;
    operations_ += operations;
    return limits().Check(Limit::kPickle, operations_);
  }

  absl::Status Enter(NodeId id) override {
    const Node& node = tree().nodes[id];
    switch (node.kind) {
      case Kind::kNone:
        return Emit("N");
      case Kind::kBool:
        return Emit(node.integer != 0 ? "\x88" : "\x89");
      case Kind::kInteger:
        return Emit(Operation("\x8a\x08", node.integer));
      case Kind::kBigInteger:
        return Emit(Operation("\x8b", static_cast<std::uint32_t>(node.text.size())) + node.text);
      case Kind::kFloat:
        return Emit(Operation("G", __builtin_bswap64(std::bit_cast<std::uint64_t>(node.real))));
      case Kind::kString:
        return Emit(Operation("\x8d", std::uint64_t{node.text.size()}) + node.text);
      case Kind::kBytes:
        return Emit(PickledBytes(node.text));
      case Kind::kByteArray:
        return Emit(Cat(PickledGlobal("builtins.bytearray"), PickledBytes(node.text), "\x85R"), 4);
      case Kind::kTuple:
      case Kind::kFrozenSet:
        return Emit("(");
      case Kind::kList:
        return Emit("](", 2);
      case Kind::kSet:
        return Emit("\x8f(", 2);
      case Kind::kDict:
        return Emit("}(", 2);
      case Kind::kOrderedDict:
        return Emit(PickledGlobal("collections.OrderedDict") + ")R(", 4);
      case Kind::kArray:
        return EmitArray(node.integer);
      default:
        if (node.kind == Kind::kObject && !node.contents && FindWritableClass(node.text) != nullptr)
          return Emit(PickledGlobal(node.text) + "(", 2);
        return AtPath(InvalidArgument(Printable(node.text), " cannot be saved"));
    }
  }

  // Several nodes may have one value, so each array is put in the memo.
  absl::Status EmitArray(std::size_t position) {
    constexpr std::uint64_t kOperationsPerArray = 33;  // And one for each axis.
    const auto [entry, is_new] = memo_of_values_.emplace(position, memo_size_);
    if (!is_new) return Emit(Operation("j", entry->second));
    ++memo_size_;
    skeleton_.arrays.push_back(position);
    skeleton_.pieces.emplace_back();
    return Emit("\x94", kOperationsPerArray + headers_[position].shape.size());
  }

  absl::Status EndItems(NodeId id) override {
    const Node& node = tree().nodes[id];
    switch (node.kind) {
      case Kind::kTuple:
        return Emit("t");
      case Kind::kFrozenSet:
        return Emit("\x91");
      case Kind::kList:
        return Emit("e");
      case Kind::kSet:
        return Emit("\x90");
      case Kind::kDict:
      case Kind::kOrderedDict:
        return Emit("u");
      case Kind::kObject:
        return Emit(Cat("t", FindWritableClass(node.text)->call), 2);
      default:
        return node.items.empty() ? absl::OkStatus()
                                  : InvalidArgument("node ", id, " cannot have items");
    }
  }

  absl::Status Leave(NodeId id) override {
    const Node& node = tree().nodes[id];
    const bool takes_state = node.kind == Kind::kObject || node.kind == Kind::kOrderedDict;
    if (node.contents || (node.state && !takes_state))
      return InvalidArgument("node ", id, " cannot have contents or a state");
    if (node.state) LC_RETURN_IF_ERROR(Emit("b"));
    if (references_[id] < 2) return absl::OkStatus();
    memo_of_nodes_[id] = memo_size_++;
    return Emit("\x94");
  }

  absl::Status Repeat(NodeId id, bool is_cycle) override {
    if (is_cycle) return AtPath(InvalidArgument("a value that holds itself cannot be saved"));
    return Emit(Operation("j", memo_of_nodes_.at(id)));
  }

  std::span<const Record> headers_;
  std::map<NodeId, std::size_t> references_;
  std::map<NodeId, std::uint32_t> memo_of_nodes_;
  std::map<std::size_t, std::uint32_t> memo_of_values_;
  std::uint32_t memo_size_ = 0;
  std::uint64_t operations_ = 0;
  PickleSkeleton skeleton_;
};

}  // namespace

std::string PickledText(std::string_view text) {
  return Cat(Operation("X", static_cast<std::uint32_t>(text.size())), text);
}

// An array's state is (1, shape, dtype, False, bytes).
std::string PickledArrayHeader(const Record& header, std::string_view code) {
  std::string shape;
  for (const std::int64_t size : header.shape) shape += Operation("\x8a\x08", size);
  return Cat(kEmptyArray, "(K\1(", shape, "t", PickledDtype(code, SizeOf(header.dtype) > 1), "\x89",
             Operation("\x8e", header.bytes));
}

absl::StatusOr<PickleSkeleton> PickleTree(const Tree& tree, std::span<const Record> headers,
                                          const Limits& limits) {
  return TreePickler(tree, headers, limits).Write();
}

}  // namespace loadcombine
