#include "convert/formats/pickle/dtensor.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "convert/formats/pickle/fields.h"
#include "convert/views/payloads.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine {
namespace {

constexpr const char* kDTensorShardReason =
    "this is a DTensor, of which the file holds one rank's shard";

// It claims the shard's size, so that the limit on expansion counts that.
class DTensorShardSource final : public DerivedSource {
 public:
  explicit DTensorShardSource(DTensorShard shard)
      : DerivedSource(shard.local.source, std::max<std::uint64_t>(LoadedBytes(shard.local), 1)),
        shard_(std::move(shard)) {}

  const DTensorShard& shard() const { return shard_; }

 private:
  absl::Status Fill(std::uint64_t /*offset*/, std::span<std::byte> /*out*/) override {
    return Unsupported(kDTensorShardReason);
  }

  DTensorShard shard_;
};

// One axis of the mesh, and how it cuts the tensor.
struct MeshCut {
  std::int64_t ranks;
  std::int64_t coordinate;
};

absl::Status UnknownMesh() { return Unsupported("its mesh is of an unknown form"); }

// A mesh had a tensor of its ranks. It now has a layout, in which an axis may have several factors.
absl::StatusOr<Shape> ReadMeshShape(const Pickled& mesh, const Limits& limits) {
  for (const char* name : {"mesh", "_mesh"}) {
    const Pickled& ranks = FieldOf(mesh, name);
    if (IsDenseTensor(ranks)) return ReadCounts(ranks.arguments()[2], limits);
  }

  const Pickled& layout = FieldOf(mesh, "_layout");
  const bool has_axes = !FieldOf(layout, "axes").items().empty();
  const Pickled& axes = FieldOf(layout, has_axes ? "axes" : "shape");
  LC_RETURN_IF_ERROR(limits.Check(Limit::kRank, axes.items().size()));
  Shape shape;
  for (const Pickled* axis : axes.items()) {
    Shape factors = {axis->integer().value_or(0)};
    if (!axis->integer()) {
      LC_ASSIGN_OR_RETURN(factors, ReadCounts(has_axes ? FieldOf(*axis, "shape") : *axis, limits));
    }
    const absl::StatusOr<std::uint64_t> product = ByteSize(DataType::kUInt8, factors);
    if (!product.ok()) return UnknownMesh();
    shape.push_back(static_cast<std::int64_t>(*product));
  }
  return shape;
}

// Placements are applied from the first axis of the mesh to the last, unless the spec has another
// order.
absl::Status CheckUsualShardOrder(const Pickled& spec, const Limits& limits) {
  const Pickled& order = FieldOf(spec, "shard_order");
  LC_RETURN_IF_ERROR(limits.Check(Limit::kRank, order.items().size()));
  for (const Pickled* entry : order.items()) {
    LC_ASSIGN_OR_RETURN(const Shape mesh_axes, ReadCounts(entry->arguments()[1], limits));
    if (!std::ranges::is_sorted(mesh_axes)) return Unsupported("it has a shard order of its own");
  }
  return absl::OkStatus();
}

// For each axis of the tensor, its cuts in the order in which they were made. A _StridedShard, as
// FSDP makes over tensor parallelism, comes after later ones, whose product is its split factor.
absl::StatusOr<std::vector<std::vector<MeshCut>>> ReadCuts(const Pickled& placements,
                                                           std::span<const MeshCut> mesh,
                                                           std::int64_t rank) {
  std::vector<std::vector<MeshCut>> cuts(rank);
  for (std::size_t i = mesh.size(); i-- > 0;) {
    const std::string_view kind = ShortNameOf(placements[i]);
    if (kind == "Replicate" || mesh[i].ranks == 1) continue;
    if (kind != "Shard" && kind != "_StridedShard")
      return Unsupported("it has the placement ", Printable(kind));

    const std::int64_t axis = FieldOf(placements[i], "dim").integer().value_or(rank);
    if (axis < -rank || axis >= rank) return Unsupported("it is cut on an axis that it lacks");
    std::vector<MeshCut>& of_axis = cuts[axis < 0 ? axis + rank : axis];

    std::int64_t factor = FieldOf(placements[i], "split_factor").integer().value_or(1);
    auto place = of_axis.begin();
    for (; factor > 1 && place != of_axis.end() && factor % place->ranks == 0; ++place)
      factor /= place->ranks;
    if (factor != 1) return Unsupported("its shard is strided, and so no block of the tensor");
    of_axis.insert(place, mesh[i]);
  }
  return cuts;
}

// Each cut is as by torch.chunk: equal parts, of which the last may be shorter or empty.
absl::StatusOr<std::optional<TensorBlock>> BlockOfShard(const Pickled& spec, const Shape& shape,
                                                        const Limits& limits) {
  const Pickled& mesh = FieldOf(spec, "mesh");
  const Pickled& placements = FieldOf(spec, "placements");
  LC_ASSIGN_OR_RETURN(const Shape mesh_shape, ReadMeshShape(mesh, limits));
  if (mesh_shape.empty() || mesh_shape.size() != placements.items().size()) return UnknownMesh();
  const Pickled& position = FieldOf(mesh, "_coordinate_on_dim");
  if (position.kind() == Pickled::Kind::kNone) return std::nullopt;

  LC_ASSIGN_OR_RETURN(const Shape coordinates, ReadCounts(position, limits));
  if (coordinates.size() != mesh_shape.size()) return UnknownMesh();
  std::vector<MeshCut> axes;
  for (std::size_t i = 0; i < mesh_shape.size(); ++i) {
    if (coordinates[i] >= mesh_shape[i]) return UnknownMesh();
    axes.push_back({mesh_shape[i], coordinates[i]});
  }
  LC_RETURN_IF_ERROR(CheckUsualShardOrder(spec, limits));
  LC_ASSIGN_OR_RETURN(const auto cuts, ReadCuts(placements, axes, std::ssize(shape)));

  TensorBlock block{Shape(shape.size()), shape};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    std::int64_t& size = block.sizes[axis];
    for (const auto [ranks, coordinate] : cuts[axis]) {
      if (size == 0) break;
      const std::int64_t part = (size - 1) / ranks + 1;
      const std::int64_t start = coordinate > size / part ? size : coordinate * part;
      block.offsets[axis] += start;
      size = std::min(part, size - start);
    }
  }
  return block;
}

// Unimplemented if the shard cannot be placed, or is not a plain tensor.
absl::StatusOr<DTensorShard> ReadDTensorShard(const Pickled& object, const Shape& shape,
                                              const PickledFile& file, const Limits& limits) {
  const Pickled& local = FieldOf(object, "_local_tensor");
  if (!IsDenseTensor(local)) return Unsupported("its shard is not a plain tensor");
  DTensorShard shard{shape};
  LC_ASSIGN_OR_RETURN(shard.local, ReadPickledTensor(local, file, limits));
  if (shard.local.unsupported) return Unsupported(shard.local.unsupported->reason);

  LC_ASSIGN_OR_RETURN(shard.block, BlockOfShard(FieldOf(object, "_spec"), shape, limits));
  if (!shard.block || shard.block->sizes == shard.local.shape) return shard;
  if (shard.block->IsEmpty() && LoadedBytes(shard.local) == 0) return shard;
  return Unsupported("its shard has the shape ", ToString(shard.local.shape),
                     " where its placements give ", ToString(shard.block->sizes));
}

}  // namespace

bool IsPickledDTensor(const Pickled& object) {
  return object.callee().starts_with("torch._tensor._rebuild_from_type") &&
         object.arguments()[0].text() == "torch._utils._rebuild_wrapper_subclass" &&
         ShortNameOf(object.arguments()[1]) == "DTensor";
}

absl::StatusOr<Record> ReadPickledDTensor(const Pickled& object, const PickledFile& file,
                                          const Limits& limits) {
  LC_ASSIGN_OR_RETURN(const Shape shape, ReadCounts(object.arguments()[2][2], limits));
  absl::StatusOr<DTensorShard> shard = ReadDTensorShard(object, shape, file, limits);
  if (!absl::IsUnimplemented(shard.status())) LC_RETURN_IF_ERROR(shard.status());

  const std::string reason = shard.ok() ? kDTensorShardReason
                                        : Cat("this DTensor is not supported, since ",
                                              shard.status().message(), "; ", kFullTensorAdvice);
  Record record = UnsupportedRecord(file.pickle, "DTensor", reason, shape);
  record.header_offset = object.offset();
  if (!shard.ok()) return record;
  return WithPayload(std::move(record), std::make_shared<DTensorShardSource>(*std::move(shard)));
}

const DTensorShard* DTensorShardOf(const Record& record) {
  if (!record.unsupported) return nullptr;
  const auto* source = dynamic_cast<const DTensorShardSource*>(record.source.get());
  return source != nullptr ? &source->shard() : nullptr;
}

}  // namespace loadcombine
