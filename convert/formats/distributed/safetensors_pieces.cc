// Safetensors files named like shard-00002-model-00001-of-00003.safetensors, where the first number
// is the rank's. Each gives its pieces' offsets in its own metadata, and nothing lists them all.
#include <algorithm>
#include <iterator>
#include <unordered_map>
#include <utility>

#include "convert/formats/carried_metadata.h"
#include "convert/formats/distributed/distributed.h"
#include "convert/formats/distributed/entries.h"
#include "convert/formats/distributed/pieces.h"
#include "convert/formats/distributed/rank_files.h"
#include "convert/json/json_reader.h"
#include "convert/views/payloads.h"
#include "core/platform/platform.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine {
namespace {

constexpr const char* kShardingInfoKey = "DCP_SHARDING_INFO";

// It is JSON, like {"w": {"saved_offsets": [0, 4]}}.
absl::StatusOr<std::unordered_map<std::string, Shape>> ReadSavedOffsets(const Metadata& metadata) {
  const auto text = metadata.find(kShardingInfoKey);
  if (text == metadata.end())
    return Malformed("its metadata has no ", kShardingInfoKey, " to say where its pieces belong");
  simdjson::dom::parser parser;
  LC_ASSIGN_OR_RETURN(const simdjson::dom::object info,
                      ParseJsonObject(parser, text->second, kShardingInfoKey));

  std::unordered_map<std::string, Shape> saved;
  for (const auto [name, fields] : info) {
    const auto bad = [&, key = name] {
      return Malformed(Printable(key), ": its saved_offsets are not a list of counts");
    };
    simdjson::dom::array items;
    if (fields["saved_offsets"].get(items) != simdjson::SUCCESS) return bad();
    Shape offsets;
    for (const simdjson::dom::element item : items) {
      if (item.get(offsets.emplace_back()) != simdjson::SUCCESS || offsets.back() < 0) return bad();
    }
    saved.emplace(name, std::move(offsets));
  }
  return saved;
}

class SafetensorsPieceReader {
 public:
  SafetensorsPieceReader(const InputFile& input, const OpenOptions& options)
      : options_(options), files_(input, options.limits) {}

  absl::StatusOr<Checkpoint> Read() && {
    LC_ASSIGN_OR_RETURN(const std::vector<std::string> folder, files_.ListFolder());
    const std::vector<std::string> names = FindSafetensorsPieces(folder);
    for (const std::string& name : names) LC_RETURN_IF_ERROR(files_.Expect(name));
    files_.WillReadEach({.limits = options_.limits});
    for (const std::string& name : names) {
      LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> source, files_.Open(name));
      LC_ASSIGN_OR_RETURN(Checkpoint file,
                          RankFiles::Read(source, {"safetensors"}, {.limits = options_.limits}));
      files_.Absorb(file);
      LC_RETURN_IF_ERROR(Annotate(source->name(), AddPieces(std::move(file))));
    }

    LC_ASSIGN_OR_RETURN(Checkpoint whole, ListEntries(entries_, options_));
    whole.warnings.push_back(
        Cat(files_.input()->name(), ": the shapes are worked out from the pieces in ",
            Counted(names.size(), "file"),
            ", which state neither them nor the number of ranks, so a missing file may not show"));
    return std::move(files_).Finish(std::move(whole), kTorchLayout);
  }

 private:
  absl::Status AddPieces(Checkpoint file) {
    LC_ASSIGN_OR_RETURN(const auto saved, ReadSavedOffsets(file.metadata));
    for (Record& record : file.records) {
      LC_RETURN_IF_ERROR(options_.limits.Check(Limit::kRecords, ++piece_count_));
      const std::string name = KeyOf(record);
      const auto offsets = saved.find(name);
      if (offsets == saved.end() || offsets->second.size() != record.shape.size())
        return Malformed(Printable(name), ": ", kShardingInfoKey, " has no offset for each axis");

      std::vector<SavedPiece>& pieces = pieces_[name];
      if (pieces.empty()) entries_.push_back({name, {name}, [this, name] { return Join(name); }});
      TensorBlock block{offsets->second, record.shape};
      pieces.push_back({std::move(block), std::nullopt, std::move(record)});
    }
    return absl::OkStatus();
  }

  absl::StatusOr<WholeTensor> Join(const std::string& name) {
    std::vector<SavedPiece> pieces = std::move(pieces_.at(name));
    LC_ASSIGN_OR_RETURN(const Shape shape, ShapeAround(pieces));
    const Record first = pieces[0].stored;
    if (first.unsupported) {
      return WholeTensor{UnsupportedRecord(first.source, first.unsupported->type,
                                           first.unsupported->reason, shape)};
    }
    LC_ASSIGN_OR_RETURN(Record record,
                        Assembled(HeaderLike(first, shape), std::move(pieces), files_.input()));
    return WholeTensor{std::move(record)};
  }

  const OpenOptions& options_;
  RankFiles files_;
  std::unordered_map<std::string, std::vector<SavedPiece>> pieces_;
  std::vector<FlatEntry> entries_;
  std::uint64_t piece_count_ = 0;
};

}  // namespace

bool HasSafetensorsPieceName(const std::string& name) {
  return MatchesGlob("shard-[0-9]*-model-[0-9]*-of-[0-9]*.safetensors", name);
}

std::vector<std::string> FindSafetensorsPieces(std::span<const std::string> names) {
  std::vector<std::string> set;
  std::ranges::copy_if(names, std::back_inserter(set), HasSafetensorsPieceName);
  return set;
}

absl::StatusOr<Checkpoint> ReadSafetensorsPieces(const InputFile& file,
                                                 const OpenOptions& options) {
  return SafetensorsPieceReader(file, options).Read();
}

}  // namespace loadcombine
