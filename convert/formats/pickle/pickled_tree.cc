#include "convert/formats/pickle/pickled_tree.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <unordered_map>

#include "convert/archive/archive_reader.h"
#include "convert/formats/pickle/dtensor.h"
#include "convert/formats/pickle/tensor_parts.h"
#include "convert/views/gatherer.h"
#include "core/interruption.h"
#include "serialize/diagnosis/names.h"
#include "vocab/utf8.h"

namespace loadcombine {
namespace {

// Looks through what stands for another object: the eval by which Paddle wraps a DenseTensor's
// array, and the persistent id by which PyTorch's legacy format refers to a module's class.
const Pickled& WithoutAlias(const Pickled& object) {
  if (object.callee() == "builtins.eval" && IsPaddleTensor(object))
    return object.arguments()[1].Find("data");
  const bool is_class = object.kind() == Pickled::Kind::kPersistentId && !IsStorageId(object);
  return is_class ? object[0][1] : object;
}

// Before protocol 3, bytes are Latin-1 text to be encoded, or a call with no argument if empty.
bool IsEncodedBytes(const Pickled& object) {
  const Pickled& arguments = object.arguments();
  if (object.callee() == "builtins.bytes") return arguments.items().empty();
  return object.callee() == "_codecs.encode" && arguments[0].kind() == Pickled::Kind::kText &&
         arguments[1].text() == "latin1";
}

bool IsPlainArray(const Pickled& object) {
  return object.callee().starts_with("numpy.") && IsPickledTensor(object) &&
         (object.callee().ends_with("_frombuffer") ||
          object.arguments()[0].text() == "numpy.ndarray");
}

// Each object gets its node when it is first referred to, and the nodes are then filled in order.
// So neither depth nor cycles matter here.
class TreeReader {
 public:
  TreeReader(const PickledFile& file, const Limits& limits) : file_(file), limits_(limits) {}

  absl::StatusOr<PickledTree> From(const Pickled& top) {
    IdOf(top);
    for (NodeId id = 0; id < objects_.size(); ++id) {
      LC_RETURN_IF_ERROR(CheckInterruptionAt(id));
      LC_ASSIGN_OR_RETURN(Node node, objects_[id] != nullptr
                                         ? NodeOf(*objects_[id])
                                         : std::move(added_nodes_.extract(id).mapped()));
      LC_RETURN_IF_ERROR(Count(node));
      result_.tree.nodes.push_back(std::move(node));
    }
    if (!subclasses_.empty()) {
      result_.warnings.push_back(
          Cat("tensors of a subclass are read as plain tensors: ",
              ListOfNames(std::vector<std::string>(subclasses_.begin(), subclasses_.end()))));
    }
    if (drops_attributes_)
      result_.warnings.emplace_back("the attributes of sparse and quantised tensors are left out");
    return std::move(result_);
  }

 private:
  using Kind = Node::Kind;
  using Subtype = Pickled::Subtype;
  // A source, an offset, a dtype, a shape, and a view's start and strides.
  using Elements = std::tuple<const ByteSource*, std::uint64_t, std::string_view,
                              std::vector<std::int64_t>, std::uint64_t, std::vector<std::int64_t>>;

  NodeId IdOf(const Pickled& reference) {
    const Pickled& object = WithoutAlias(reference);
    const auto [entry, is_new] = ids_.emplace(&object, objects_.size());
    if (is_new) objects_.push_back(&object);
    return entry->second;
  }

  // For a node that stands for no object of the pickle.
  NodeId IdOfAdded(Node node) {
    added_nodes_.emplace(objects_.size(), std::move(node));
    objects_.push_back(nullptr);
    return objects_.size() - 1;
  }

  std::optional<NodeId> IdUnlessNone(const Pickled& object) {
    return object.kind() == Pickled::Kind::kNone ? std::nullopt : std::optional(IdOf(object));
  }

  // Many calls can copy one long list or string.
  absl::Status Count(const Node& node) {
    constexpr std::uint64_t kBytesPerNode = sizeof(Node) + 64;
    items_ += node.items.size();
    text_bytes_ += node.text.size();
    LC_RETURN_IF_ERROR(limits_.Check(Limit::kPickle, items_));
    LC_RETURN_IF_ERROR(CheckExpansion(limits_, file_.pickle->size().value_or(0), text_bytes_,
                                      "the strings are far larger than the pickle"));
    if (result_.tree.nodes.size() % 65536 != 65535) return absl::OkStatus();
    return limits_.Check(Limit::kMemory, kBytesPerNode * objects_.size() + text_bytes_);
  }

  absl::StatusOr<Node> NodeOf(const Pickled& object) {
    switch (object.kind()) {
      case Pickled::Kind::kNone:
        return Node();
      case Pickled::Kind::kInteger:
        return Node{.kind = object.subtype() == Subtype::kBool ? Kind::kBool : Kind::kInteger,
                    .integer = object.integer().value_or(0)};
      case Pickled::Kind::kOpaque:
        if (object.subtype() == Subtype::kBigInteger) return StringNode(Kind::kBigInteger, object);
        return Node{.kind = Kind::kFloat, .real = object.real()};
      case Pickled::Kind::kText:
        return StringNode(Kind::kString, object);
      case Pickled::Kind::kBytes:
        return BytesNode(object);
      case Pickled::Kind::kSequence:
        return Container(KindOfSequence(object), object);
      case Pickled::Kind::kMap:
        return Container(Kind::kDict, object);
      case Pickled::Kind::kGlobal:
        return Node{.kind = Kind::kGlobal, .text = Cat(object.text().value_or(""))};
      case Pickled::Kind::kCall:
        return CallNode(object);
      default:
        return TensorNode(object);  // A bare storage, which is an unsupported record.
    }
  }

  static Kind KindOfSequence(const Pickled& sequence) {
    if (sequence.subtype() == Subtype::kList) return Kind::kList;
    if (sequence.subtype() == Subtype::kSet) return Kind::kSet;
    return sequence.subtype() == Subtype::kFrozenSet ? Kind::kFrozenSet : Kind::kTuple;
  }

  Node Container(Kind kind, const Pickled& holder) {
    Node node{.kind = kind};
    AddItems(node, holder);
    return node;
  }

  void AddItems(Node& node, const Pickled& holder) {
    for (const Pickled* item : holder.items()) node.items.push_back(IdOf(*item));
  }

  // Strings.

  absl::StatusOr<Node> StringNode(Kind kind, const Pickled& object) const {
    if (const std::optional<std::string_view> text = object.text())
      return Node{.kind = kind, .text = Cat(*text)};
    const std::uint64_t count = object.string_bytes() + object.big_integer_bytes();
    LC_RETURN_IF_ERROR(limits_.Check(Limit::kMemory, text_bytes_ + count));
    Cursor cursor(*file_.pickle);
    LC_RETURN_IF_ERROR(cursor.Skip(object.offset(), "a string in the pickle"));
    LC_ASSIGN_OR_RETURN(const std::string_view text, cursor.Take(count, "a string in the pickle"));
    return Node{.kind = kind, .text = Cat(text)};
  }

  // Python 2 had one type for text and bytes. As in torch.load, UTF-8 is taken for text.
  absl::StatusOr<Node> BytesNode(const Pickled& object) const {
    const bool is_mutable = object.subtype() == Subtype::kByteArray;
    LC_ASSIGN_OR_RETURN(Node node,
                        StringNode(is_mutable ? Kind::kByteArray : Kind::kBytes, object));
    if (object.subtype() == Subtype::kPython2String && !FindInvalidUtf8(node.text))
      node.kind = Kind::kString;
    return node;
  }

  // `object` is bytes in either form, or None for no bytes.
  absl::StatusOr<Node> DecodedNode(Kind kind, const Pickled& object) const {
    if (object.kind() == Pickled::Kind::kBytes) return StringNode(kind, object);
    Node node{.kind = kind};
    if (object.arguments().items().empty()) return node;

    LC_ASSIGN_OR_RETURN(const Node encoded, StringNode(kind, object.arguments()[0]));
    if (FindInvalidUtf8(encoded.text)) return Damaged(object, "has bytes that are not Latin-1");
    for (std::size_t at = 0; at < encoded.text.size();) {
      const auto [point, length] = CharacterAt(encoded.text, at);
      if (point > 0xFF) return Damaged(object, "has bytes that are not Latin-1");
      node.text += static_cast<char>(point);
      at += length;
    }
    return node;
  }

  // Calls.

  absl::StatusOr<Node> CallNode(const Pickled& call) {
    if (call.arguments().kind() != Pickled::Kind::kSequence)
      return Damaged(call, "has a call whose arguments are not a tuple");
    if (call.callee().starts_with("torch.") && IsPickledTensor(call)) return TensorNode(call);
    if (IsPlainArray(call)) return ArrayNode(call);
    if (call.callee() == "collections.OrderedDict") return OrderedDictNode(call);
    const bool is_changed = call.state().kind() != Pickled::Kind::kNone ||
                            call.contents().kind() != Pickled::Kind::kNone;
    if (is_changed) return ObjectNode(call);
    if (IsEncodedBytes(call)) return DecodedNode(Kind::kBytes, call);

    const std::size_t count = call.arguments().items().size();
    const Pickled& first = call.arguments()[0];
    const bool has_bytes = first.kind() == Pickled::Kind::kBytes || IsEncodedBytes(first);
    if (call.callee() == "builtins.bytearray" && (count == 0 || (count == 1 && has_bytes)))
      return DecodedNode(Kind::kByteArray, first);
    if (count == 1 && first.kind() == Pickled::Kind::kSequence) {
      if (call.callee() == "builtins.tuple") return Container(Kind::kTuple, first);
      if (call.callee() == "builtins.set") return Container(Kind::kSet, first);
      if (call.callee() == "builtins.frozenset") return Container(Kind::kFrozenSet, first);
    }
    return ObjectNode(call);
  }

  // Python 2 passes a list of pairs, and Python 3 fills in an empty one.
  Node OrderedDictNode(const Pickled& call) {
    const Pickled& pairs = call.arguments()[0];
    const auto is_pair = [](const Pickled* each) {
      return each->kind() == Pickled::Kind::kSequence && each->items().size() == 2;
    };
    const bool has_pairs = call.arguments().items().size() == 1 &&
                           pairs.kind() == Pickled::Kind::kSequence &&
                           std::ranges::all_of(pairs.items(), is_pair);
    if ((!has_pairs && !call.arguments().items().empty()) ||
        call.contents().kind() == Pickled::Kind::kSequence) {
      items_ += pairs.items().size();
      return ObjectNode(call);
    }

    Node node{.kind = Kind::kOrderedDict};
    for (const Pickled* pair : pairs.items()) AddItems(node, *pair);
    AddItems(node, call.contents());
    node.state = IdUnlessNone(call.state());
    return node;
  }

  // A call with keywords, or of what has no name, is written as the call that Python has for it.
  Node ObjectNode(const Pickled& call) {
    const Pickled& callee = WithoutAlias(call.called());
    const bool has_keywords = call.subtype() == Subtype::kCallWithKeywords;
    Node node{.kind = Kind::kObject};
    if (has_keywords || callee.kind() != Pickled::Kind::kGlobal) {
      node.text = has_keywords ? "copyreg.__newobj_ex__" : "operator.call";
      node.items = {IdOf(callee)};
    } else {
      node.text = callee.text().value_or("");
    }
    AddItems(node, call.arguments());
    node.contents = IdUnlessNone(call.contents());
    node.state = IdUnlessNone(call.state());
    return node;
  }

  // Tensors and arrays.

  absl::StatusOr<Record> RecordOf(const Pickled& object) const {
    absl::StatusOr<Record> record = ReadPickledTensor(object, file_, limits_);
    if (record.ok()) return record;
    return AtTensor(object, record.status());
  }

  static absl::Status AtTensor(const Pickled& object, const absl::Status& failure) {
    return Annotate(Cat("the tensor at offset ", object.offset(), " of the pickle"), failure);
  }

  absl::StatusOr<std::int64_t> Add(Record record) {
    LC_RETURN_IF_ERROR(limits_.Check(Limit::kRecords, result_.records.size() + 1));
    result_.records.push_back(gatherer_.Resolve(std::move(record)));
    return std::ssize(result_.records) - 1;
  }

  absl::StatusOr<Node> ArrayNode(const Pickled& call) {
    LC_ASSIGN_OR_RETURN(Record record, RecordOf(call));
    if (record.unsupported) return ObjectNode(call);
    Node node{.kind = Kind::kArray};
    LC_ASSIGN_OR_RETURN(node.integer, Add(std::move(record)));
    return node;
  }

  // Tied weights are two objects with the same view of one storage. They share a record.
  absl::StatusOr<std::int64_t> AddOrShare(Record record) {
    if (!record.view) return Add(std::move(record));
    const Shape& strides = record.view->strides;
    const auto [entry, is_new] =
        views_.emplace(Elements(record.source.get(), record.offset, TypeNameOf(record),
                                {record.shape.begin(), record.shape.end()}, record.view->start,
                                {strides.begin(), strides.end()}),
                       std::ssize(result_.records));
    if (is_new) return Add(std::move(record));
    return entry->second;
  }

  // An object that is named after the tensor's kind, and whose state is a dict of the parts.
  absl::StatusOr<Node> CompositeNode(CompositeTensor tensor) {
    Node parts{.kind = Kind::kDict};
    for (TensorPart& part : tensor.parts) {
      parts.items.push_back(IdOfAdded({.kind = Kind::kString, .text = Cat(part.name)}));
      if (part.value != nullptr) {
        parts.items.push_back(IdOf(*part.value));
      } else {
        LC_ASSIGN_OR_RETURN(const std::int64_t position, AddOrShare(std::move(part.record)));
        parts.items.push_back(IdOfAdded({.kind = Kind::kTensor, .integer = position}));
      }
    }
    return Node{.kind = Kind::kObject, .text = tensor.kind, .state = IdOfAdded(std::move(parts))};
  }

  absl::StatusOr<Node> NodeOfElements(const Pickled& object) {
    auto composite = ReadCompositeTensor(object, file_, limits_);
    if (!composite.ok()) return AtTensor(object, composite.status());
    if (std::optional<CompositeTensor>& tensor = *composite)
      return CompositeNode(*std::move(tensor));

    Node node{.kind = Kind::kTensor};
    LC_ASSIGN_OR_RETURN(Record record, RecordOf(object));
    LC_ASSIGN_OR_RETURN(node.integer, AddOrShare(std::move(record)));
    return node;
  }

  absl::StatusOr<Node> TensorNode(const Pickled& object) {
    LC_ASSIGN_OR_RETURN(Node node, NodeOfElements(object));
    if (IsPickledDTensor(object)) return node;  // Its attributes are its shard and its mesh.

    const Pickled& arguments = object.arguments();
    const bool has_class = object.callee().starts_with("torch._tensor._rebuild_from_type");
    node.is_parameter = object.callee().starts_with("torch._utils._rebuild_parameter");
    const std::size_t place = Unwrapped(object).device_dtype != nullptr ? 3 : 4;
    const Pickled& flag = node.is_parameter ? arguments[1]
                          : has_class       ? arguments[2][place]
                                            : arguments[place];
    node.requires_grad = flag.integer() == 1;
    if (has_class && arguments[1].text() != "torch.Tensor")
      subclasses_.emplace(arguments[1].text().value_or("?"));

    const auto has_items = [](const Pickled* map) { return !map->items().empty(); };
    if (std::ranges::none_of(AttributesOf(object), has_items)) return node;
    if (node.kind == Kind::kTensor) {
      node.state = IdOf(object.state().items().empty() ? arguments[3] : object.state());
    } else {
      drops_attributes_ = true;
    }
    return node;
  }

  static absl::Status Damaged(const Pickled& object, std::string_view problem) {
    return DataLoss("at offset ", object.offset(), " the pickle ", problem,
                    "; the file is damaged");
  }

  const PickledFile& file_;
  const Limits& limits_;
  const Gatherer gatherer_;
  std::vector<const Pickled*> objects_;  // One for each node, also for those not yet filled.
  std::unordered_map<const Pickled*, NodeId> ids_;
  std::unordered_map<NodeId, Node> added_nodes_;  // Those not yet filled whose object is null.
  std::map<Elements, std::int64_t> views_;
  std::set<std::string> subclasses_;
  bool drops_attributes_ = false;
  std::uint64_t items_ = 0;
  std::uint64_t text_bytes_ = 0;
  PickledTree result_;
};

}  // namespace

absl::StatusOr<PickledTree> ReadPickledTree(const Pickle& pickle, const PickledFile& file,
                                            const Limits& limits) {
  return TreeReader(file, limits).From(pickle.top());
}

}  // namespace loadcombine
