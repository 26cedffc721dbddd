// A training checkpoint with its structure: dicts, lists and scalars around the tensors.
#pragma once

#include "loadcombine/serialize/save.h"

namespace loadcombine {

// A position in Tree::nodes.
using NodeId = std::size_t;

// One Python value. Each kind uses the fields that its comment names.
struct Node {
  enum class Kind : std::uint8_t {
    kNone,
    kBool,        // `integer`.
    kInteger,     // `integer`.
    kBigInteger,  // `text`: little-endian two's complement, of more than 64 bits.
    kFloat,       // `real`.
    kString,      // `text`: UTF-8, which is not checked.
    kBytes,       // `text`.
    kByteArray,   // `text`.
    kTuple,       // `items`.
    kList,        // `items`.
    kSet,         // `items`.
    kFrozenSet,   // `items`.
    kDict,        // `items`: keys and values in turn.
    // As kDict, and perhaps `state`, which holds a state dict's _metadata.
    kOrderedDict,
    // `integer` is its position among the values, and `text` its name in Paddle, if it has one.
    // From PyTorch come the two flags, and perhaps `state`.
    kTensor,
    // A NumPy array that the framework would not make a tensor, such as a random generator's state.
    // `integer` is its position among the values.
    kArray,
    // A class, a function or a constant. `text` is its name, such as "torch.float16".
    kGlobal,
    // What a call would have made, such as an argparse.Namespace or a NumPy scalar. `text` names
    // the callee, and `items` are its arguments. It may have `contents` and `state`.
    // A sparse or quantised tensor is one too, with the two flags. Its `text` is then its kind,
    // such as "torch.sparse_csr", and its `state` a dict of its parts: docs/reference/formats.md.
    kObject,
  };

  Kind kind = Kind::kNone;
  bool is_parameter = false;
  bool requires_grad = false;
  std::int64_t integer = 0;
  double real = 0;
  std::string text;
  std::vector<NodeId> items;
  std::optional<NodeId> contents;  // A dict or a list, with what was put into the object.
  std::optional<NodeId> state;     // Usually a dict of attributes.
};

// The first node is the root. What Python refers to twice is one node, and a node may hold itself.
struct Tree {
  std::vector<Node> nodes;

  // The value under a string key in a dict or an ordered dict, or else null.
  const Node* Find(const Node& dict, std::string_view key) const;
};

struct NestedModel {
  // The tensors. Each is named by the first path to it, such as "optimizer.state.0.exp_avg".
  Model model;
  // Nothing for a format that has only names and tensors.
  std::optional<Tree> tree;
  // The records of the kArray nodes, whose positions follow those of the model's records.
  std::vector<Record> arrays;
};

// OpenAnyModel, which also keeps the structure of a PyTorch or Paddle checkpoint. Nothing in the
// file is run. The root is what torch.load or paddle.load would return, or else what lies under
// `options.entry`. InvalidArgument if such a checkpoint is opened with a program.
absl::StatusOr<NestedModel> OpenNested(const std::filesystem::path& path,
                                       const OpenOptions& options = {},
                                       const FileTree& files = LocalFiles());
absl::StatusOr<NestedModel> OpenNested(const std::shared_ptr<ByteSource>& source,
                                       const OpenOptions& options = {});

struct LoadedNested {
  Tree tree;      // For a format with no structure, a dict from each record's key to a kTensor.
  Loaded loaded;  // The values that the nodes refer to.
};

// One Load of the tensors. The arrays are added to its result as stored, in host memory, whatever
// the options. InvalidArgument if the model has a tree and `options.selection.only` is set.
absl::StatusOr<LoadedNested> LoadNested(const NestedModel& model, const LoadOptions& options = {});

// Writes what paddle.save would make of the tree, to a path that ends in .pdparams or .pdopt. The
// file is replaced as by SaveAnyFormat. `values` are dense tensors, and `keep_dtype` goes by the
// paths to them. InvalidArgument for `options.index`, for a cycle, for what paddle.load would not
// give back, and for an object of another class than those in docs/guides/converting.md.
absl::Status SaveNested(const Tree& tree, std::span<const ValueRef> values,
                        const std::filesystem::path& path, const SaveOptions& options = {});

}  // namespace loadcombine
