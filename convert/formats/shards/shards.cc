#include "convert/formats/shards/shards.h"

#include <set>

#include "convert/json/json_reader.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/diagnosis.h"
#include "serialize/io/memory_source.h"
#include "serialize/model/model_files.h"

namespace loadcombine {
namespace {

// The names of the tensors, by the name of their shard.
using ShardContents = std::map<std::string, std::set<std::string>>;

absl::StatusOr<ShardContents> ParseShardIndex(std::string_view text, const Limits& limits) {
  simdjson::dom::parser parser;
  LC_ASSIGN_OR_RETURN(const simdjson::dom::object index,
                      ParseJsonObject(parser, text, "the index of shards"));
  simdjson::dom::object weight_map;
  if (index["weight_map"].get(weight_map) != simdjson::SUCCESS)
    return InvalidArgument("this JSON file has no weight_map, so it is not an index of shards");
  ShardContents shards;
  std::set<std::string_view> names;
  for (const auto [name, value] : weight_map) {
    std::string_view shard;
    if (value.get(shard) != simdjson::SUCCESS || !StaysInFolder(std::string(shard)) ||
        shard == "-") {
      return InvalidArgument("the shard of ", Printable(name),
                             " is not a file inside the model's folder");
    }
    if (!names.insert(name).second) return InvalidArgument(Printable(name), " is listed twice");
    LC_RETURN_IF_ERROR(limits.Check(Limit::kRecords, names.size()));
    shards[std::string(shard)].emplace(name);
  }
  if (shards.empty()) return InvalidArgument("the index lists no tensor");
  return shards;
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

absl::Status TakeListed(Checkpoint shard, std::set<std::string> listed, Checkpoint& whole) {
  const std::string& name = shard.files.front().source->name();
  std::size_t unlisted = 0;
  for (Record& record : shard.records) {
    if (listed.erase(KeyOf(record)) == 0) {
      ++unlisted;
      continue;
    }
    record.name = KeyOf(record);
    whole.records.push_back(std::move(record));
  }
  if (!listed.empty()) {
    return Mismatched(name, ": there is no ", Printable(*listed.begin()),
                      ", which the index lists for it; the files may be of different revisions");
  }
  if (unlisted > 0)
    whole.warnings.push_back(Cat(name, ": left out ", Counted(unlisted, "tensor"),
                                 " that the index does not list for it"));

  if (whole.files.empty()) whole.format = shard.format;
  whole.has_unread_content |= shard.has_unread_content;
  whole.metadata.merge(shard.metadata);
  whole.context.merge(shard.context);
  whole.variables.merge(shard.variables);
  whole.warnings.insert(whole.warnings.end(), shard.warnings.begin(), shard.warnings.end());
  whole.files.push_back(shard.files.front());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Checkpoint> ReadShards(const InputFile& index, const OpenOptions& options) {
  constexpr std::size_t kMaxKeptOpen = 256;  // A process can often have only 1024 descriptors.
  if (!index.directory) {
    return WithErrorKind(
        ErrorKind::kUnsupported,
        InvalidArgument(
            "this is an index of shards, which are found beside it; name it by its path"));
  }
  const FileTree& tree = *index.directory->tree;
  LC_ASSIGN_OR_RETURN(const std::string text,
                      ReadAll(*index.source, options.limits, Limit::kProgram));
  LC_ASSIGN_OR_RETURN(ShardContents shards, ParseShardIndex(text, options.limits));

  Checkpoint whole;
  std::vector<std::function<absl::Status()>> checks;
  for (auto& [name, listed] : shards) {
    const std::filesystem::path path = index.directory->path / name;
    const auto file = shards.size() > kMaxKeptOpen ? tree.OpenBriefly(path) : tree.Open(path);
    LC_RETURN_IF_ERROR(Annotate("one of its shards", file.status()));
    LC_ASSIGN_OR_RETURN(Checkpoint shard, ReadShard(*file, options));
    if (shard.verify_checksums) checks.push_back(shard.verify_checksums);
    LC_RETURN_IF_ERROR(TakeListed(std::move(shard), std::move(listed), whole));
  }

  if (checks.size() == shards.size()) {
    whole.verify_checksums = [checks] {
      for (const auto& check : checks) LC_RETURN_IF_ERROR(check());
      return absl::OkStatus();
    };
  }
  return whole;
}

}  // namespace loadcombine
