#include "convert/formats/shards/shards.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <charconv>
#include <iterator>
#include <set>
#include <unordered_map>

#include "convert/formats/shard_opener.h"
#include "convert/json/json_reader.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/diagnosis.h"
#include "serialize/diagnosis/names.h"
#include "serialize/io/cursor.h"
#include "serialize/io/file_type.h"
#include "serialize/io/memory_source.h"
#include "serialize/model/model_files.h"

namespace loadcombine {
namespace {

struct ShardIndex {
  std::map<std::string, std::string> shard_of;  // By the name of a tensor.
  std::set<std::string> shards;
  std::vector<Omission> omitted;
};

absl::StatusOr<ShardIndex> ParseShardIndex(std::string_view text, const Limits& limits) {
  simdjson::dom::parser parser;
  LC_ASSIGN_OR_RETURN(const simdjson::dom::object top,
                      ParseJsonObject(parser, text, "the index of shards"));
  simdjson::dom::object weight_map;
  if (top["weight_map"].get(weight_map) != simdjson::SUCCESS)
    return InvalidArgument("this JSON file has no weight_map, so it is not an index of shards");

  ShardIndex index;
  for (const auto [name, value] : weight_map) {
    std::string_view shard;
    if (value.get(shard) != simdjson::SUCCESS || !StaysInFolder(std::string(shard)) ||
        shard == "-") {
      return InvalidArgument("the shard of ", Printable(name),
                             " is not a file inside the model's folder");
    }
    if (!index.shard_of.emplace(name, shard).second)
      return InvalidArgument(Printable(name), " is listed twice");
    LC_RETURN_IF_ERROR(limits.Check(Limit::kRecords, index.shard_of.size()));
    index.shards.emplace(shard);
  }
  if (index.shards.empty()) return InvalidArgument("the index lists no tensor");

  std::vector<std::string_view> unseen = {"metadata", "weight_map"};
  for (const auto [key, value] : top) {
    if (std::erase(unseen, key) > 0) continue;
    LC_RETURN_IF_ERROR(limits.Check(Limit::kRecords, index.omitted.size() + 1));
    index.omitted.push_back({std::string(key), "an unknown or repeated field of the index"});
  }
  return index;
}

// "model-00001-of-00004.safetensors" is of the set {"model-", 4, ".safetensors"}.
struct ShardSet {
  std::string prefix;
  std::uint64_t count = 0;
  std::string suffix;

  // NOLINTNEXTLINE(modernize-use-nullptr): the 0 is in the code that the compiler generates.
  auto operator<=>(const ShardSet&) const = default;
};

std::optional<ShardSet> ShardSetOf(const std::string& name) {
  constexpr std::string_view kOf = "-of-";
  const std::size_t at = name.rfind(kOf);
  if (at == name.npos || at == 0) return std::nullopt;
  const std::size_t number_start = name.find_last_not_of("0123456789", at - 1) + 1;
  ShardSet set{name.substr(0, number_start)};
  const char* const last = name.data() + name.size();
  const auto [end, error] = std::from_chars(name.data() + at + kOf.size(), last, set.count);
  if (error != std::errc() || number_start == at) return std::nullopt;
  set.suffix.assign(end, last);
  return set;
}

using ShardSets = std::map<ShardSet, std::vector<std::string>>;

template <typename Names>
ShardSets GroupedBySet(const Names& names) {
  ShardSets sets;
  for (const std::string& name : names) {
    if (const std::optional<ShardSet> set = ShardSetOf(name)) sets[*set].push_back(name);
  }
  return sets;
}

// A store may allow reading and not listing.
absl::StatusOr<ShardSets> ShardSetsIn(const Directory& directory) {
  absl::StatusOr<std::vector<std::string>> names = directory.tree->List(directory.path);
  if (absl::IsResourceExhausted(names.status())) return names.status();
  if (!names.ok()) return ShardSets();
  std::sort(names->begin(), names->end());
  return GroupedBySet(*names);
}

// `failure` is that of opening the shard `name`.
absl::Status ExplainMissingShard(const Directory& directory, const std::string& name,
                                 const absl::Status& failure) {
  absl::Status status = Annotate("one of its shards", failure);
  const std::optional<ShardSet> wanted = ShardSetOf(name);
  if (!wanted || !IsMissing(failure)) return status;

  LC_ASSIGN_OR_RETURN(const ShardSets sets, ShardSetsIn(directory));
  for (const auto& [set, names] : sets) {
    if (set.prefix != wanted->prefix || set.suffix != wanted->suffix || set == *wanted ||
        names.size() != set.count)
      continue;
    return WithMessage(status, Cat(status.message(), "; the index names a set of ",
                                   Counted(wanted->count, "shard"), " while a full set of ",
                                   set.count, " is there, so it may be of another revision"));
  }
  return status;
}

// The files in the folder that are numbered as the index's shards are, and that it does not name.
absl::StatusOr<std::vector<std::string>> UnnamedShards(const Directory& directory,
                                                       const std::set<std::string>& named) {
  ShardSets incomplete = GroupedBySet(named);
  std::erase_if(incomplete, [](const auto& set) { return set.second.size() >= set.first.count; });
  std::vector<std::string> unnamed;
  if (incomplete.empty()) return unnamed;

  LC_ASSIGN_OR_RETURN(const ShardSets sets, ShardSetsIn(directory));
  for (const auto& [set, names] : sets) {
    if (!incomplete.contains(set)) continue;
    std::ranges::copy_if(names, std::back_inserter(unnamed),
                         [&](const std::string& name) { return !named.contains(name); });
  }
  return unnamed;
}

absl::StatusOr<Checkpoint> ReadShard(const std::shared_ptr<ByteSource>& source,
                                     const OpenOptions& options) {
  LC_ASSIGN_OR_RETURN(const InputFile file, InputFile::From(source, options.limits));
  LC_ASSIGN_OR_RETURN(const Format* format, RecognizeFormat(file));
  if (format->read != nullptr && format->read != ReadShards)
    return ReadCheckpoint(*format, file, options);
  return Malformed(
      source->name(), ": ",
      DiagnoseFailedDownload(file.head).value_or(
          "this shard is not a safetensors, PyTorch or .pdparams file; it may be incomplete"));
}

// Joins all that the shards hold, and notes where the index says otherwise.
class ShardJoiner {
 public:
  explicit ShardJoiner(ShardIndex index) : index_(std::move(index)) {
    whole_.omitted = std::move(index_.omitted);
  }

  void Add(const std::string& shard_name, Checkpoint shard) {
    for (Record& record : shard.records) AddRecord(shard_name, std::move(record));
    if (shard.verify_checksums) checks_.push_back(shard.verify_checksums);
    if (whole_.files.empty()) whole_.format = shard.format;
    whole_.has_unread_content |= shard.has_unread_content;
    whole_.metadata.merge(shard.metadata);
    whole_.context.merge(shard.context);
    whole_.variables.merge(shard.variables);
    std::ranges::move(shard.omitted, std::back_inserter(whole_.omitted));
    std::ranges::move(shard.warnings, std::back_inserter(whole_.warnings));
    whole_.files.push_back(shard.files.front());
  }

  void Omit(Omission shard) { whole_.omitted.push_back(std::move(shard)); }

  std::size_t record_count() const { return whole_.records.size(); }

  Checkpoint Finish(const std::string& index_name, std::span<const std::string> unnamed_shards) && {
    std::vector<std::string> absent, misplaced, unlisted;
    for (const auto& [name, shard] : index_.shard_of) {
      if (!places_.contains(name)) absent.push_back(name);
    }
    for (const Record& record : whole_.records) {
      const std::string name = KeyOf(record);
      if (!places_.at(name).is_as_listed)
        (index_.shard_of.contains(name) ? misplaced : unlisted).push_back(name);
    }

    std::vector<std::string> disagreements;
    const auto note = [&](std::string_view what, std::span<const std::string> names) {
      if (!names.empty()) disagreements.push_back(Cat(what, ListOfNames(names)));
    };
    note("no shard has ", absent);
    note("it gives the wrong shard for ", misplaced);
    note("it does not list ", unlisted);
    note("more than one shard has ", repeated_);
    note("it does not name ", unnamed_shards);
    if (!disagreements.empty()) {
      whole_.defect = Mismatched(index_name, ": the index does not agree with its shards: ",
                                 absl::StrJoin(disagreements, "; "),
                                 "; the files may be of different revisions");
      whole_.warnings.emplace_back(whole_.defect.message());
    }

    if (checks_.size() == whole_.files.size()) {
      whole_.verify_checksums = [checks = std::move(checks_)] {
        for (const auto& check : checks) LC_RETURN_IF_ERROR(check());
        return absl::OkStatus();
      };
    }
    return std::move(whole_);
  }

 private:
  struct Placement {
    std::size_t position;  // Among the records.
    bool is_as_listed;
  };

  // Of two tensors with one name, the one where the index says is kept, or else the first.
  void AddRecord(const std::string& shard_name, Record record) {
    const std::string name = KeyOf(record);
    record.name = name;
    const auto listed = index_.shard_of.find(name);
    const bool is_as_listed = listed != index_.shard_of.end() && listed->second == shard_name;
    const auto [place, is_new] =
        places_.try_emplace(name, Placement{whole_.records.size(), is_as_listed});
    if (is_new) {
      whole_.records.push_back(std::move(record));
      return;
    }

    if (is_as_listed) {
      std::swap(record, whole_.records[place->second.position]);
      place->second.is_as_listed = true;
    }
    repeated_.push_back(name);
    whole_.omitted.push_back({.name = name,
                              .reason = "another shard has a tensor of the same name",
                              .file = record.source->name()});
  }

  ShardIndex index_;
  Checkpoint whole_;
  std::unordered_map<std::string, Placement> places_;
  std::vector<std::string> repeated_;
  std::vector<std::function<absl::Status()>> checks_;
};

}  // namespace

std::vector<std::string> NeighbouringShards(const std::string& name) {
  const std::optional<ShardSet> set = ShardSetOf(name);
  if (!set || set->count < 2 || !set->prefix.ends_with('-')) return {};
  std::uint64_t number = 0;
  const char* const digits = name.data() + set->prefix.size();
  const char* const rest = std::from_chars(digits, name.data() + name.size(), number).ptr;
  const auto numbered = [&](std::uint64_t other) {
    // Not by absl::StrFormat, which ends the process if an allocation fails.
    const std::string text = Cat(other);
    const std::size_t width = std::max<std::size_t>(rest - digits, text.size());
    return Cat(set->prefix, std::string(width - text.size(), '0'), text, rest);
  };
  return {numbered(number + 1), numbered(number - 1)};
}

// Any amount of metadata may come before the weight_map.
absl::StatusOr<bool> IsShardIndex(const InputFile& file) {
  constexpr std::size_t kMaxSearchedBytes = 16 << 20;
  if (StartsLikeShardIndex(file.head)) return true;
  if (!IsJsonObject(file.head) || ProgramFormatOf(file.head)) return false;
  Cursor cursor(*file.source);
  LC_ASSIGN_OR_RETURN(const std::string_view text, cursor.Peek(kMaxSearchedBytes));
  return text.find("\"weight_map\"") != text.npos;
}

absl::StatusOr<Checkpoint> ReadShards(const InputFile& file, const OpenOptions& options) {
  if (!file.directory) {
    return WithErrorKind(
        ErrorKind::kUnsupported,
        InvalidArgument(
            "this is an index of shards, which are found beside it; name it by its path"));
  }
  const Directory& directory = *file.directory;
  LC_ASSIGN_OR_RETURN(const std::string text,
                      ReadAll(*file.source, options.limits, Limit::kProgram));
  LC_ASSIGN_OR_RETURN(ShardIndex index, ParseShardIndex(text, options.limits));
  std::set<std::string> names = index.shards;
  LC_ASSIGN_OR_RETURN(const std::vector<std::string> unnamed, UnnamedShards(directory, names));
  names.insert(unnamed.begin(), unnamed.end());

  ShardJoiner joiner(std::move(index));
  const ShardOpener opener(*directory.tree, names.size());
  opener.WillOpen(directory.path, {names.begin(), names.end()}, HeaderReaderFor(options));
  for (const std::string& name : names) {
    const auto source = opener.Open(directory.path / name);
    absl::StatusOr<Checkpoint> shard = source.ok()
                                           ? ReadShard(*source, options)
                                           : ExplainMissingShard(directory, name, source.status());
    if (shard.ok()) {
      joiner.Add(name, *std::move(shard));
    } else if (std::ranges::count(unnamed, name) > 0 &&
               ErrorKindOf(shard.status()) != ErrorKind::kOther) {
      joiner.Omit({name, Cat("the index does not name it, and it cannot be read: ",
                             shard.status().message())});
    } else {
      return shard.status();
    }
    LC_RETURN_IF_ERROR(options.limits.Check(Limit::kRecords, joiner.record_count()));
  }
  return std::move(joiner).Finish(file.source->name(), unnamed);
}

}  // namespace loadcombine
