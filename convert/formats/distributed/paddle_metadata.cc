// paddle.distributed.save_state_dict. Its metadata gives each tensor's pieces, and for each piece a
// rank's file, which is an ordinary state dict that has the piece under the tensor's name.
#include <map>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "convert/formats/carried_metadata.h"
#include "convert/formats/distributed/metadata.h"
#include "convert/formats/distributed/pieces.h"
#include "convert/formats/distributed/rank_files.h"
#include "convert/formats/pickle/fields.h"
#include "core/platform/paths.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/names.h"

namespace loadcombine {
namespace {

// Paddle saves through NumPy, which lacks these types. A file does not tell uint16 from bfloat16.
bool IsPaddleStandInFor(DataType stored, DataType dtype) {
  if (dtype == DataType::kBFloat16) return stored == DataType::kUInt16;
  if (dtype == DataType::kUInt16) return stored == DataType::kBFloat16;
  return IsFloating(dtype) && SizeOf(dtype) == 1 && stored == DataType::kInt8;
}

class PaddleMetadataReader {
 public:
  PaddleMetadataReader(const InputFile& input, const OpenOptions& options)
      : options_(options),
        stands_for_folder_(input.stands_for_folder),
        files_(input, options.limits) {}

  absl::StatusOr<Checkpoint> Read(const Pickled& top, EntryReader read_entries) && {
    LC_RETURN_IF_ERROR(ReadStorageMetadata(FieldOf(top, "storage_metadata")));
    LC_ASSIGN_OR_RETURN(const std::vector<FlatEntry> entries, ListTensors(top));
    LC_ASSIGN_OR_RETURN(Checkpoint whole, read_entries(entries, options_));
    if (stands_for_folder_) LC_RETURN_IF_ERROR(OmitEarlierSaves());
    return std::move(files_).Finish(std::move(whole), kPaddleLayout);
  }

 private:
  // A tensor's name, a piece's offsets, and its flattened range if it has one.
  using PieceKey = std::tuple<std::string_view, Shape, std::int64_t, std::int64_t>;

  struct DataFile {
    std::shared_ptr<ByteSource> source;
    StoredTensors tensors;
    std::map<std::string, std::string> variables;
  };

  static PieceKey KeyOfPiece(std::string_view name, const SavedPiece& piece) {
    const Range range = piece.flattened.value_or(Range());
    return {name, piece.block.offsets, range.begin, range.end};
  }

  // For a LocalTensorMetadata or a LocalTensorIndex. Older ones are never flattened.
  absl::StatusOr<std::optional<Range>> FlattenedRangeOf(const Pickled& object) const {
    const Pickled& field = FieldOf(object, "flattened_range");
    if (FieldOf(object, "is_flattened").integer() != 1) return std::nullopt;
    LC_ASSIGN_OR_RETURN(const Shape ends, ReadCounts(field, options_.limits));
    if (ends.size() != 2) return Malformed("the flattened range ", ToString(ends), " is no range");
    return Range{ends[0], ends[1]};
  }

  absl::Status ReadStorageMetadata(const Pickled& storage) {
    const auto pairs = PairsOf(storage);
    for (std::size_t i = 0; i < pairs.size(); i += 2) {
      LC_RETURN_IF_ERROR(options_.limits.Check(Limit::kRecords, i / 2 + 1));
      const Pickled& index = *pairs[i];
      const std::optional<std::string_view> name = FieldOf(index, "tensor_key").text();
      const std::optional<std::string_view> file = pairs[i + 1]->text();
      if (!name || !file)
        return Malformed("the piece at offset ", index.offset(), " lacks a name or a file");
      LC_RETURN_IF_ERROR(files_.Expect(*file));

      SavedPiece piece;
      LC_ASSIGN_OR_RETURN(piece.block.offsets,
                          ReadCounts(FieldOf(index, "global_offset"), options_.limits));
      LC_ASSIGN_OR_RETURN(piece.flattened, FlattenedRangeOf(index));
      if (const Pickled& sizes = FieldOf(index, "local_shape"); !sizes.items().empty()) {
        LC_ASSIGN_OR_RETURN(piece.block.sizes, ReadCounts(sizes, options_.limits));
      }

      if (FieldOf(index, "replica_id").integer() > 0) {
        replicated_.insert(*name);
      } else if (!piece.IsEmpty()) {  // An empty one may start where another does.
        file_of_.emplace(KeyOfPiece(*name, piece), *file);
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<FlatEntry>> ListTensors(const Pickled& top) {
    auto paths = KeysByName(FieldOf(top, "flat_mapping"));

    std::vector<FlatEntry> entries;
    const auto described = PairsOf(FieldOf(top, "state_dict_metadata"));
    for (std::size_t i = 0; i < described.size(); i += 2) {
      LC_RETURN_IF_ERROR(options_.limits.Check(Limit::kRecords, entries.size() + 1));
      if (!described[i]->text())
        return Malformed("a tensor's name is not a string of up to 4096 bytes");
      const std::string_view name = described[i]->text().value_or("");
      if (!descriptions_.emplace(name, described[i + 1]).second)
        return Malformed(Printable(name), " is listed twice");
      entries.push_back(
          {Cat(name), PathOfEntry(name, paths[name]), [this, name] { return ReadTensor(name); }});
    }
    return entries;
  }

  absl::StatusOr<WholeTensor> ReadTensor(std::string_view name) {
    const Pickled& descriptions = *descriptions_.at(name);
    WholeTensor whole;
    std::vector<SavedPiece> pieces;
    std::optional<DataType> dtype =
        DataTypeFromName(FieldOf(descriptions[0], "dtype").text().value_or(""));
    for (const Pickled* description : descriptions.items()) {
      LC_RETURN_IF_ERROR(options_.limits.Check(Limit::kRecords, ++piece_count_));
      SavedPiece& piece = pieces.emplace_back();
      LC_ASSIGN_OR_RETURN(piece.block,
                          ReadBlock(*description, "global_offset", "local_shape", options_.limits));
      LC_ASSIGN_OR_RETURN(piece.flattened, FlattenedRangeOf(*description));
      if (piece.IsEmpty()) continue;

      const absl::Status status = Locate(name, piece, whole.variable);
      if (!status.ok()) return Annotate(DescribePiece(piece), status);
      if (!dtype) dtype = piece.stored.dtype;  // Paddle 2 does not state it.
      if (IsPaddleStandInFor(piece.stored.dtype, *dtype)) piece.stored.dtype = *dtype;
    }

    LC_ASSIGN_OR_RETURN(const Shape shape, ShapeOfTensor(descriptions, pieces));
    if (replicated_.contains(name))
      files_.Omit({Cat("the replicas of ", name), kReplicasLeftOut, /*is_harmless=*/true});
    const Record header{.dtype = dtype.value_or(DataType::kFloat32), .shape = shape};
    LC_ASSIGN_OR_RETURN(whole.record, Assembled(header, std::move(pieces), files_.input()));
    return whole;
  }

  // Each piece states it, or in older versions none does.
  absl::StatusOr<Shape> ShapeOfTensor(const Pickled& descriptions,
                                      std::span<const SavedPiece> pieces) const {
    std::optional<Shape> stated;
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      const Pickled& field = FieldOf(descriptions[i], "global_shape");
      if (field.kind() == Pickled::Kind::kNone) continue;
      LC_ASSIGN_OR_RETURN(const Shape shape, ReadCounts(field, options_.limits));
      if (stated.value_or(shape) != shape) {
        return Mismatched(DescribePiece(pieces[i]), " is of a tensor of shape ", ToString(shape),
                          ", and an earlier one of shape ", ToString(stated.value_or(shape)),
                          "; the ranks saved different tensors under one name");
      }
      stated = shape;
    }
    if (stated) return *stated;
    return ShapeAround(pieces);
  }

  absl::Status Locate(std::string_view name, SavedPiece& piece, std::string& variable) {
    const auto found = file_of_.find(KeyOfPiece(name, piece));
    if (found == file_of_.end()) return Malformed("the metadata names no file for it");
    LC_ASSIGN_OR_RETURN(DataFile* const file, ReadDataFile(found->second));
    piece.stored.source = file->source;
    LC_ASSIGN_OR_RETURN(piece.stored, file->tensors.Take(Cat(name)));
    if (const auto known = file->variables.find(Cat(name)); known != file->variables.end())
      variable = known->second;
    return absl::OkStatus();
  }

  absl::StatusOr<DataFile*> ReadDataFile(std::string_view name) {
    if (const auto known = data_files_.find(name); known != data_files_.end())
      return &known->second;
    files_.WillReadEach({.limits = options_.limits});
    LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> source, files_.Open(name));
    const OpenOptions all{.limits = options_.limits, .entry = ".", .uint16_as_bfloat16 = true};
    LC_ASSIGN_OR_RETURN(Checkpoint read, RankFiles::Read(source, {"pdparams", "safetensors"}, all));
    files_.Absorb(read);

    // Paddle keeps the old metadata when it saves over a checkpoint.
    for (const Record& record : read.records) {
      if (descriptions_.contains(KeyOf(record))) continue;
      files_.Omit({.name = KeyOf(record),
                   .reason = "the metadata does not list it, and may be of an earlier save",
                   .file = source->name()});
    }
    DataFile file{source, StoredTensors(std::move(read.records)), std::move(read.variables)};
    return &data_files_.emplace(name, std::move(file)).first->second;
  }

  absl::Status OmitEarlierSaves() {
    const std::string own = StringOf(PathInNameOf(*files_.input()).filename());
    LC_ASSIGN_OR_RETURN(const std::vector<std::string> names, files_.ListFolder());
    for (const std::string& name : names) {
      if (name == own || !NumberBetween("", name, ".metadata")) continue;
      files_.Omit({name,
                   "the folder has several saves, and the one with the highest number is "
                   "read; name a .metadata file to choose"});
    }
    return absl::OkStatus();
  }

  const OpenOptions& options_;
  bool stands_for_folder_;
  RankFiles files_;
  // The views lie in the pickle.
  std::unordered_map<std::string_view, const Pickled*> descriptions_;
  std::map<PieceKey, std::string_view> file_of_;
  std::unordered_set<std::string_view> replicated_;
  std::unordered_map<std::string_view, DataFile> data_files_;
  std::uint64_t piece_count_ = 0;
};

}  // namespace

absl::StatusOr<Checkpoint> ReadByPaddleMetadata(const Pickled& top, const InputFile& input,
                                                EntryReader read_entries,
                                                const OpenOptions& options) {
  return PaddleMetadataReader(input, options).Read(top, read_entries);
}

}  // namespace loadcombine
