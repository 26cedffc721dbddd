// torch.distributed.checkpoint. Its metadata gives each entry's chunks, and for each chunk and each
// other value a range of a rank's file.
#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "convert/formats/carried_metadata.h"
#include "convert/formats/distributed/metadata.h"
#include "convert/formats/distributed/pieces.h"
#include "convert/formats/distributed/rank_files.h"
#include "convert/formats/distributed/zipped_piece.h"
#include "convert/formats/omissions.h"
#include "convert/formats/pickle/fields.h"
#include "core/platform/paths.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/format/range_checksums.h"
#include "serialize/format/raw_types.h"
#include "serialize/io/file_type.h"

namespace loadcombine {
namespace {

struct TorchStorageInfo {
  std::string_view file;
  ByteRange range;
  std::optional<std::string_view> transform;  // The first, such as "stream.zstd/1".
};

// What the metadata says of one entry. Its strings lie in the pickle.
struct TorchEntry {
  struct Chunk {
    TensorBlock block;
    std::optional<TorchStorageInfo> storage;
  };

  bool is_tensor = false;
  std::string_view type;
  Shape shape;
  std::vector<Chunk> chunks;  // A value that is not a tensor has one with no axes.
};

std::string TransformReason(std::string_view transform) {
  return Cat("it was saved through the extension ", Printable(transform),
             ", which is not supported; save the checkpoint without it");
}

class TorchMetadataReader {
 public:
  TorchMetadataReader(const InputFile& input, const OpenOptions& options)
      : options_(options), files_(input, options.limits) {}

  absl::StatusOr<Checkpoint> Read(const Pickled& top, EntryReader read_entries) && {
    LC_RETURN_IF_ERROR(AddMetadata(top));
    LC_RETURN_IF_ERROR(AddMetadataOfOtherRanks());
    LC_ASSIGN_OR_RETURN(Checkpoint whole, read_entries(flat_entries_, options_));
    return std::move(files_).Finish(std::move(whole), kTorchLayout);
  }

 private:
  using StorageIndex = std::map<std::pair<std::string_view, Shape>, TorchStorageInfo>;

  // A rank's file. With SerializationFormat.SAFETENSORS, all its tensors are one safetensors file
  // at its end, and their ranges all start there.
  struct DataFile {
    std::vector<ByteRange> ranges;
    std::shared_ptr<ByteSource> source;  // Null until it is needed.
    std::optional<StoredTensors> safetensors;
    std::uint64_t safetensors_offset = 0;
  };

  // The metadata.

  // With use_collectives=False, each rank describes its own pieces in a file like __3.metadata.
  absl::Status AddMetadataOfOtherRanks() {
    const std::string own = StringOf(PathInNameOf(*files_.input()).filename());
    if (!NumberBetween("__", own, ".metadata")) return absl::OkStatus();
    LC_ASSIGN_OR_RETURN(const std::vector<std::string> names, files_.ListFolder());
    std::vector<std::string> others;
    for (const std::string& name : names) {
      if (name != own && NumberBetween("__", name, ".metadata")) others.push_back(name);
    }
    files_.WillOpenMetadata(others);
    for (const std::string& name : others) {
      LC_ASSIGN_OR_RETURN(const auto file, files_.OpenMetadata(name));
      absl::StatusOr<std::unique_ptr<Pickle>> pickle = ReadMetadataPickle(*file, options_.limits);
      LC_RETURN_IF_ERROR(
          Annotate(file->name(), pickle.ok() ? AddMetadata((*pickle)->top()) : pickle.status()));
      other_pickles_.push_back(*std::move(pickle));
    }

    // A rank that is missing shows by its pieces only if some tensor was cut.
    for (const std::string& name : names) {
      const std::optional<std::uint64_t> rank = NumberBetween("__", name, "_0.distcp");
      const std::string metadata = Cat("__", rank.value_or(0), ".metadata");
      if (rank && !std::ranges::binary_search(names, metadata))
        files_.Omit({name, "no metadata describes it, so its rank may not have finished saving"});
    }
    return absl::OkStatus();
  }

  absl::Status AddMetadata(const Pickled& top) {
    LC_ASSIGN_OR_RETURN(const StorageIndex storage, ReadStorageData(FieldOf(top, "storage_data")));
    auto paths = KeysByName(FieldOf(top, "planner_data"));

    const auto described = PairsOf(FieldOf(top, "state_dict_metadata"));
    for (std::size_t i = 0; i < described.size(); i += 2) {
      const std::optional<std::string_view> name = described[i]->text();
      if (!name) return Malformed("an entry's name is not a string of up to 4096 bytes");
      absl::StatusOr<TorchEntry> entry = ReadEntry(*name, *described[i + 1], storage);
      const absl::Status status =
          entry.ok() ? AddEntry(*name, *std::move(entry), paths[*name]) : entry.status();
      if (!status.ok()) return Annotate(Printable(*name), status);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<StorageIndex> ReadStorageData(const Pickled& data) {
    StorageIndex index;
    const auto pairs = PairsOf(data);
    for (std::size_t i = 0; i < pairs.size(); i += 2) {
      LC_RETURN_IF_ERROR(options_.limits.Check(Limit::kRecords, ++range_count_));
      const Pickled& info = *pairs[i + 1];
      const std::optional<std::string_view> name = FieldOf(*pairs[i], "fqn").text();
      const std::optional<std::string_view> file = FieldOf(info, "relative_path").text();
      const std::int64_t offset = FieldOf(info, "offset").integer().value_or(-1);
      const std::int64_t length = FieldOf(info, "length").integer().value_or(-1);
      if (!name || !file || offset < 0 || length < 0) {
        return Unsupported("at offset ", info.offset(),
                           " the metadata is damaged, or was not written by a FileSystemWriter");
      }

      Shape offsets;
      if (const Pickled& field = FieldOf(*pairs[i], "offset");
          field.kind() != Pickled::Kind::kNone) {
        LC_ASSIGN_OR_RETURN(offsets, ReadCounts(field, options_.limits));
      }
      TorchStorageInfo storage{
          *file, {static_cast<std::uint64_t>(offset), static_cast<std::uint64_t>(length)}};
      if (const Pickled& transforms = FieldOf(info, "transform_descriptors");
          !transforms.items().empty())
        storage.transform = transforms[0].text().value_or("?");

      LC_RETURN_IF_ERROR(files_.Expect(*file));
      data_files_[*file].ranges.push_back(storage.range);
      index.emplace(std::pair(*name, std::move(offsets)), storage);
    }
    return index;
  }

  absl::StatusOr<TorchEntry> ReadEntry(std::string_view name, const Pickled& description,
                                       const StorageIndex& storage) {
    TorchEntry entry;
    const auto add_chunk = [&](TensorBlock block) {
      const auto found = storage.find({name, block.offsets});
      entry.chunks.push_back({std::move(block)});
      if (found != storage.end()) entry.chunks.back().storage = found->second;
      return options_.limits.Check(Limit::kRecords, ++chunk_count_);
    };
    if (ShortNameOf(description) == "BytesStorageMetadata") {
      LC_RETURN_IF_ERROR(add_chunk({}));
      return entry;
    }

    // The properties were a dict before they were a tuple.
    const Pickled& properties = FieldOf(description, "properties");
    entry.is_tensor = true;
    entry.type = ShortNameOf(properties.state().kind() == Pickled::Kind::kSequence
                                 ? properties.state()[0]
                                 : FieldOf(properties, "dtype"));
    if (entry.type.empty()) return Malformed("the metadata gives it no dtype");
    LC_ASSIGN_OR_RETURN(entry.shape, ReadCounts(FieldOf(description, "size"), options_.limits));
    for (const Pickled* chunk : FieldOf(description, "chunks").items()) {
      LC_ASSIGN_OR_RETURN(TensorBlock block,
                          ReadBlock(*chunk, "offsets", "sizes", options_.limits));
      if (!block.IsEmpty()) LC_RETURN_IF_ERROR(add_chunk(std::move(block)));
    }
    return entry;
  }

  absl::Status AddEntry(std::string_view name, TorchEntry added, const Pickled* keys) {
    const auto [place, is_new] = entries_.try_emplace(name);
    TorchEntry& entry = place->second;
    if (!is_new) {
      if (entry.type != added.type || entry.shape != added.shape)
        return Mismatched("another rank's metadata gives it another dtype or shape");
      entry.chunks.insert(entry.chunks.end(), added.chunks.begin(), added.chunks.end());
      return absl::OkStatus();
    }

    entry = std::move(added);
    FlatEntry& flat = flat_entries_.emplace_back(FlatEntry{Cat(name), PathOfEntry(name, keys)});
    if (entry.is_tensor) {
      flat.read_tensor = [this, name] { return ReadTensor(name); };
    } else {
      flat.read_value = [this, name] { return ReadValue(name); };
    }
    return options_.limits.Check(Limit::kRecords, flat_entries_.size());
  }

  // The ranks' files.

  absl::StatusOr<DataFile*> FileOf(const std::optional<TorchStorageInfo>& storage) {
    if (!storage) return Malformed("the metadata names no file for it");
    DataFile& file = data_files_.at(storage->file);
    if (file.source == nullptr) {
      LC_ASSIGN_OR_RETURN(file.source, files_.Open(storage->file));
      std::ranges::sort(file.ranges, {}, &ByteRange::offset);
      LC_RETURN_IF_ERROR(FindSafetensors(file));
      LC_RETURN_IF_ERROR(Annotate(file.source->name(), AccountForRanges(file)));
    }

    const std::uint64_t size = file.source->size().value_or(0);
    const auto [offset, bytes] = storage->range;
    if (offset + bytes <= size) return &file;
    return Annotate(file.source->name(),
                    CutShort("it", offset, bytes, size - std::min(offset, size)));
  }

  absl::Status FindSafetensors(DataFile& file) {
    const std::uint64_t size = file.source->size().value_or(0);
    const std::uint64_t offset = std::min(file.ranges.back().offset, size);
    const auto last = OpenRange(file.source, offset, size - offset, file.source->name());
    LC_ASSIGN_OR_RETURN(const std::string head, HeadOf(*last));
    if (!StartsLikeSafetensors(head)) return absl::OkStatus();

    LC_ASSIGN_OR_RETURN(Checkpoint read,
                        RankFiles::Read(last, {"safetensors"}, {.limits = options_.limits}));
    files_.Absorb(read);
    file.safetensors.emplace(std::move(read.records));
    file.safetensors_offset = offset;
    std::erase_if(file.ranges, [&](const ByteRange& range) { return range.offset == offset; });
    file.ranges.push_back({offset, size - offset});
    return absl::OkStatus();
  }

  absl::Status AccountForRanges(const DataFile& file) {
    const std::uint64_t size = file.source->size().value_or(0);
    std::uint64_t end = 0;
    const auto omit_up_to = [&](std::uint64_t next) {
      if (next <= end) return;
      Omission gap =
          OmittedBytes({end, next - end}, "the metadata does not account for these bytes");
      gap.file = file.source->name();
      files_.Omit(std::move(gap));
    };
    for (const ByteRange& range : file.ranges) {
      if (range.offset < end)
        return Malformed("the metadata puts two entries at offset ", range.offset);
      omit_up_to(std::min(range.offset, size));
      end = range.end();
    }
    omit_up_to(size);
    return absl::OkStatus();
  }

  // The entries.

  absl::StatusOr<WholeTensor> ReadTensor(std::string_view name) {
    const TorchEntry& entry = entries_.at(name);
    const auto unsupported = [&](std::string reason) {
      return WholeTensor{
          UnsupportedRecord(files_.input(), Printable(entry.type), std::move(reason), entry.shape)};
    };
    Record header{.shape = entry.shape};
    if (!SetTorchType(header, entry.type))
      return unsupported(Cat("the type ", Printable(entry.type), " is not supported"));

    std::vector<SavedPiece> pieces;
    for (const auto& [block, storage] : entry.chunks) {
      if (storage && storage->transform) return unsupported(TransformReason(*storage->transform));
      SavedPiece& piece = pieces.emplace_back(SavedPiece{block});
      const absl::Status status = Locate(name, header, storage, piece);
      if (!status.ok()) return Annotate(DescribePiece(piece), status);
    }
    if (!other_pickles_.empty() && DropReplicas(pieces))
      files_.Omit({Cat("the other copies of ", name), kCopiesLeftOut});

    LC_ASSIGN_OR_RETURN(Record record,
                        Assembled(std::move(header), std::move(pieces), files_.input()));
    return WholeTensor{std::move(record)};
  }

  absl::Status Locate(std::string_view name, const Record& whole,
                      const std::optional<TorchStorageInfo>& storage, SavedPiece& piece) {
    LC_ASSIGN_OR_RETURN(DataFile* const file, FileOf(storage));
    const ByteRange range = storage.value_or(TorchStorageInfo()).range;
    piece.stored = HeaderLike(whole, piece.block.sizes);
    piece.stored.source = file->source;
    if (file->safetensors && range.offset == file->safetensors_offset) {
      LC_ASSIGN_OR_RETURN(piece.stored, file->safetensors->Take(Cat(name)));
      return absl::OkStatus();
    }

    LC_ASSIGN_OR_RETURN(piece.stored.bytes, ByteSize(whole.dtype, piece.block.sizes));
    const auto zip = std::make_shared<ZippedPiece>(piece, range, options_.limits);
    piece.stored.source = zip;

    std::string place =
        Cat(files_.input()->name(), ": ", Printable(name), ": ", DescribePiece(piece));
    // One setting holds for the whole save, so the first piece speaks for all.
    if (!has_checksums_) {
      LC_ASSIGN_OR_RETURN(has_checksums_, zip->HasChecksums());
      LC_ASSIGN_OR_RETURN(const std::vector<std::string> warnings, zip->Warnings());
      for (const std::string& warning : warnings) files_.Warn(Cat(place, ": ", warning));
    }
    if (has_checksums_ == false) return absl::OkStatus();
    piece.stored.range_checksums = std::make_shared<const RangeChecksums>(
        RangeChecksums{.deferred = [zip] { return zip->ChecksumsOfElements(); }});
    files_.AddChecksums(
        [zip, place = std::move(place)] { return Annotate(place, zip->VerifyChecksums()); },
        [zip](ReadAhead& ahead) { zip->AddEnds(ahead); });
    return absl::OkStatus();
  }

  // Any value that is not a tensor is a torch.save file of its own.
  absl::StatusOr<Checkpoint> ReadValue(std::string_view name) {
    const TorchEntry& entry = entries_.at(name);
    if (entry.chunks.size() > 1) files_.Omit({Cat("the other copies of ", name), kCopiesLeftOut});
    LC_ASSIGN_OR_RETURN(const DataFile* file, FileOf(entry.chunks[0].storage));
    const TorchStorageInfo storage = entry.chunks[0].storage.value_or(TorchStorageInfo());
    if (storage.transform) return Unsupported(TransformReason(*storage.transform));

    const auto source =
        OpenRange(file->source, storage.range.offset, storage.range.bytes, file->source->name());
    LC_ASSIGN_OR_RETURN(Checkpoint value,
                        RankFiles::Read(source, {"torch"}, {.limits = options_.limits},
                                        /*is_nested=*/true));
    files_.Absorb(value);
    return value;
  }

  const OpenOptions& options_;
  RankFiles files_;
  std::vector<std::unique_ptr<Pickle>> other_pickles_;
  std::unordered_map<std::string_view, TorchEntry> entries_;
  std::vector<FlatEntry> flat_entries_;
  std::unordered_map<std::string_view, DataFile> data_files_;
  std::uint64_t range_count_ = 0;
  std::uint64_t chunk_count_ = 0;
  std::optional<bool> has_checksums_;
};

}  // namespace

absl::StatusOr<Checkpoint> ReadByTorchMetadata(const Pickled& top, const InputFile& input,
                                               EntryReader read_entries,
                                               const OpenOptions& options) {
  return TorchMetadataReader(input, options).Read(top, read_entries);
}

}  // namespace loadcombine
