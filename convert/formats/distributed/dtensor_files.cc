// Joins the files in which each rank saved its own state dict. A DTensor says where its shard
// belongs, so the files' names only tell which of them go together. One file alone gives its
// shards.
#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "convert/formats/carried_metadata.h"
#include "convert/formats/distributed/distributed.h"
#include "convert/formats/distributed/pieces.h"
#include "convert/formats/distributed/rank_files.h"
#include "convert/formats/pickle/dtensor.h"
#include "convert/views/gatherer.h"
#include "core/platform/paths.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/names.h"

namespace loadcombine {
namespace {

// The files whose names differ only in the rank, such as model_world_size_2_rank_0.pt.
struct RankFileSet {
  std::string prefix;  // "model_world_size_2_rank_".
  std::string suffix;
  std::map<std::uint64_t, std::string> files;  // By rank.

  // "model".
  std::string Label() const {
    const std::string label =
        prefix.substr(0, std::min(prefix.rfind(kWorld), prefix.rfind("rank")));
    return label.substr(0, label.find_last_not_of("_-.") + 1);
  }

  // Without a world size in the names, only a gap between the ranks shows.
  absl::Status CheckComplete() const {
    const std::size_t at = prefix.rfind(kWorld);
    const std::optional<std::uint64_t> world =
        at == prefix.npos ? std::nullopt : NumberBetween(kWorld, prefix.substr(at), "_rank_");
    std::uint64_t absent = 0;
    while (files.contains(absent)) ++absent;
    if (absent == files.size() && absent >= world.value_or(0)) return absl::OkStatus();
    return Missing("the file of rank ", absent, ", ", Printable(Cat(prefix, absent, suffix)),
                   ", is not in the folder");
  }

  static constexpr std::string_view kWorld = "world_size_";
};

std::vector<RankFileSet> RankFileSetsAmong(std::span<const std::string> names) {
  std::map<std::pair<std::string, std::string>, std::map<std::uint64_t, std::string>> grouped;
  for (const std::string& name : names) {
    const std::string suffix = StringOf(std::filesystem::path(name).extension());
    const std::size_t marker = name.rfind("rank");
    if (marker == name.npos || name.starts_with('.') ||
        (suffix != ".pt" && suffix != ".pth" && suffix != ".ckpt"))
      continue;
    const std::string prefix = name.substr(0, name.find_first_not_of("_-", marker + 4));
    if (const std::optional<std::uint64_t> rank = NumberBetween(prefix, name, suffix))
      grouped[{prefix, suffix}].emplace(*rank, name);
  }

  std::vector<RankFileSet> sets;
  sets.reserve(grouped.size());
  for (auto& [form, files] : grouped) sets.push_back({form.first, form.second, std::move(files)});
  std::stable_partition(sets.begin(), sets.end(),
                        [](const RankFileSet& set) { return set.Label() == "model"; });
  return sets;
}

class DTensorJoiner {
 public:
  DTensorJoiner(const InputFile& input, const OpenOptions& options, bool is_nested)
      : options_(options), is_nested_(is_nested), files_(input, options_.limits) {}

  absl::StatusOr<Checkpoint> Read() && {
    LC_ASSIGN_OR_RETURN(const RankFileSet set, ChooseSet());
    LC_RETURN_IF_ERROR(set.CheckComplete());
    for (const auto& [rank, name] : set.files) LC_RETURN_IF_ERROR(files_.Expect(name));
    files_.WillReadEach(options_);
    for (const auto& [rank, name] : set.files) LC_RETURN_IF_ERROR(AddFile(name, rank == 0));

    const auto is_dtensor = [](const auto& each) { return each.second.is_dtensor; };
    if (set.files.size() > 1 && std::ranges::none_of(tensors_, is_dtensor)) {
      return Mismatched("the folder has a file for each of ", set.files.size(),
                        " ranks, but they hold no DTensor, so nothing says how they fit together; "
                        "name one of the files");
    }
    for (Record& record : whole_.records)
      LC_RETURN_IF_ERROR(Annotate(Printable(KeyOf(record)), Join(record)));
    return std::move(files_).Finish(std::move(whole_), kTorchLayout);
  }

 private:
  struct Versions {
    std::size_t position;  // Among the records, where the first rank's version is.
    bool is_dtensor;
    std::size_t count = 0;
    std::vector<SavedPiece> pieces;
  };

  // Several sets are like the entries of one checkpoint, and the default is "model". The rest of
  // the entry is then looked for inside the files.
  absl::StatusOr<RankFileSet> ChooseSet() {
    LC_ASSIGN_OR_RETURN(const std::vector<std::string> names, files_.ListFolder());
    const std::vector<RankFileSet> sets = RankFileSetsAmong(names);
    const auto count = [&](const std::string& label) {
      return std::ranges::count(sets, label, &RankFileSet::Label);
    };
    const std::string entry = options_.entry.value_or(".");
    std::string label = entry.substr(0, entry.find('.'));
    const bool is_named = !label.empty() && count(label) > 0;
    if (!is_named) {
      label = sets.size() == 1 ? sets[0].Label() : "model";
    } else if (entry == label) {
      options_.entry = std::nullopt;
    } else {
      options_.entry = entry.substr(label.size() + 1);
    }

    std::vector<std::string> patterns;
    for (const RankFileSet& set : sets) {
      patterns.push_back(Cat(set.prefix, "*", set.suffix));
      if (set.Label() == label) continue;
      files_.Omit(
          {patterns.back(),
           "one set of the ranks' files is read; name an entry, such as \"optim\", to choose",
           /*is_harmless=*/is_named});
    }
    if (count(label) == 1) return *std::ranges::find(sets, label, &RankFileSet::Label);
    return Mismatched("the folder has more than one model: ", ListOfNames(patterns),
                      "; name a file, or an entry by how the names of its files start");
  }

  absl::Status AddFile(const std::string& name, bool is_first) {
    LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> source, files_.Open(name));
    LC_ASSIGN_OR_RETURN(Checkpoint file, RankFiles::Read(source, {"torch"}, options_, is_nested_));

    // The ranks leave out much the same, and each name is worth one warning.
    std::erase_if(file.omitted,
                  [&](const Omission& each) { return !omitted_.insert(each.name).second; });
    if (!is_first) file.warnings.clear();
    files_.Absorb(file);
    if (is_first) {
      whole_.tree = std::move(file.tree);
      whole_.arrays = std::move(file.arrays);
    }

    for (Record& record : file.records) {
      LC_RETURN_IF_ERROR(options_.limits.Check(Limit::kRecords, ++piece_count_));
      const std::string key = KeyOf(record);
      if (is_nested_ && !is_first && !tensors_.contains(key)) {
        files_.Omit({.name = key,
                     .reason = "the structure is that of the first rank, which lacks it",
                     .file = source->name()});
        continue;
      }
      LC_RETURN_IF_ERROR(Annotate(Printable(key), AddVersion(key, std::move(record))));
    }
    return absl::OkStatus();
  }

  absl::Status AddVersion(const std::string& key, Record record) {
    const DTensorShard* shard = DTensorShardOf(record);
    const auto [place, is_new] =
        tensors_.try_emplace(key, Versions{whole_.records.size(), TypeNameOf(record) == "DTensor"});
    Versions& versions = place->second;
    ++versions.count;
    if (shard != nullptr && shard->block)
      versions.pieces.push_back({*shard->block, std::nullopt, gatherer_.Resolve(shard->local)});
    if (is_new) {
      whole_.records.push_back(std::move(record));
      return absl::OkStatus();
    }

    // If one rank's version cannot be read, the tensor cannot.
    Record& first = whole_.records[versions.position];
    if (first.unsupported && DTensorShardOf(first) == nullptr) return absl::OkStatus();
    if (record.unsupported && shard == nullptr) {
      first = std::move(record);
    } else if (versions.is_dtensor != (shard != nullptr) ||
               (versions.is_dtensor && record.shape != first.shape)) {
      return Mismatched("it is ", TypeNameOf(first), " ", ToString(first.shape), " in ",
                        first.source->name(), " and ", TypeNameOf(record), " ",
                        ToString(record.shape), " in ", record.source->name(),
                        "; the files may be of different saves");
    }
    return absl::OkStatus();
  }

  // Replaces the first rank's version with the whole.
  absl::Status Join(Record& record) {
    const std::string key = KeyOf(record);
    Versions& versions = tensors_.at(key);
    const DTensorShard* shard = DTensorShardOf(record);
    if (shard == nullptr) {
      if (versions.count > 1 && !record.unsupported)
        files_.Omit({Cat("the other copies of ", key), kCopiesLeftOut});
      return absl::OkStatus();
    }

    if (DropReplicas(versions.pieces))
      files_.Omit({Cat("the replicas of ", key), kReplicasLeftOut, /*is_harmless=*/true});
    LC_ASSIGN_OR_RETURN(Record joined, Assembled(HeaderLike(shard->local, shard->shape),
                                                 std::move(versions.pieces), files_.input()));
    joined.name = std::move(record.name);
    record = std::move(joined);
    return absl::OkStatus();
  }

  OpenOptions options_;  // With the entry inside the files.
  bool is_nested_;
  RankFiles files_;
  const Gatherer gatherer_;
  Checkpoint whole_;
  std::unordered_map<std::string, Versions> tensors_;
  std::set<std::string> omitted_;
  std::uint64_t piece_count_ = 0;
};

}  // namespace

std::vector<std::string> FindDTensorFiles(std::span<const std::string> names) {
  std::vector<std::string> files;
  for (const RankFileSet& set : RankFileSetsAmong(names)) {
    for (const auto& [rank, name] : set.files) files.push_back(name);
  }
  return files;
}

absl::StatusOr<Checkpoint> ReadDTensorFiles(const InputFile& file, const OpenOptions& options) {
  return DTensorJoiner(file, options, /*is_nested=*/false).Read();
}

absl::StatusOr<Checkpoint> ReadNestedDTensorFiles(const InputFile& file,
                                                  const OpenOptions& options) {
  return DTensorJoiner(file, options, /*is_nested=*/true).Read();
}

absl::Status TakeLocalTensors(Checkpoint& checkpoint, const Limits& limits) {
  const auto has_shard = [](const Record& record) { return DTensorShardOf(record) != nullptr; };
  if (std::ranges::none_of(checkpoint.records, has_shard)) return absl::OkStatus();

  // In a structure, the key stays as it is.
  const std::string reason =
      Cat("of such a DTensor the file holds only one rank's shard, which is read ",
          checkpoint.tree ? "in its place" : "as NAME._local_tensor",
          "; name the folder with all the ranks' files to merge them, or ", kFullTensorAdvice);
  const Gatherer gatherer;
  for (Record& record : checkpoint.records) {
    const DTensorShard* shard = DTensorShardOf(record);
    if (shard == nullptr) continue;
    Record local = gatherer.Resolve(shard->local);
    local.name = record.name;
    if (!shard->block || shard->block->sizes != shard->shape) {
      checkpoint.omitted.push_back(
          {.name = KeyOf(record), .reason = reason, .file = record.source->name()});
      if (!checkpoint.tree) local.name = Cat(KeyOf(record), "._local_tensor");
    }
    record = std::move(local);
  }
  return CheckRecords(checkpoint.records, UINT64_MAX, limits);
}

}  // namespace loadcombine
