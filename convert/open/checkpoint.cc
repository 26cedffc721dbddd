#include "convert/open/checkpoint.h"

#include <unordered_set>

#include "convert/archive/expansion.h"
#include "convert/formats/carried_metadata.h"
#include "convert/formats/formats.h"
#include "convert/formats/shards/shards.h"
#include "convert/json/json_reader.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/file_type.h"
#include "serialize/io/memory_source.h"
#include "serialize/model/index.h"

namespace loadcombine {
namespace {

// Numbers the records, and checks what no format's reader does by itself.
absl::Status CheckRecords(std::vector<Record>& records, const ByteSource& file,
                          const Limits& limits) {
  std::unordered_set<std::string_view> names;
  std::uint64_t bytes = 0;
  for (Record& record : records) {
    record.number = &record - records.data();
    if (record.name && !names.insert(*record.name).second) {
      return InvalidArgument("two tensors are named \"", Printable(*record.name), "\"");
    }
    bytes += std::min(record.bytes, UINT64_MAX - bytes);
  }
  return CheckExpansion(limits, file.size().value_or(0), bytes,
                        "the tensors repeat the file's bytes more than a model's do");
}

absl::StatusOr<std::optional<Checkpoint>> ReadByFormat(const CheckpointFile& file,
                                                       std::optional<CheckpointFormat> format,
                                                       const OpenOptions& options) {
  if (!format) return ReadTorchZip(file, options);
  if (format == CheckpointFormat::kSafetensors) return ReadSafetensors(file, options);
  if (format == CheckpointFormat::kLegacyTorch) return ReadLegacyTorch(file, options);
  return ReadPdparams(file, options);
}

// Only one that describes a model is taken, since it may be published with the weights.
absl::StatusOr<std::optional<std::string>> ReadConfig(const Neighbourhood& beside,
                                                      const Limits& limits) {
  constexpr std::uint64_t kLargestConfig = 8 << 20;
  const std::filesystem::path path = beside.folder / "config.json";
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, beside.files.KindOf(path));
  if (kind != FileTree::Kind::kFile) return std::nullopt;
  LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> file, beside.files.Open(path));
  if (file->size() > kLargestConfig) return std::nullopt;
  LC_ASSIGN_OR_RETURN(const std::string text, ReadWhole(file, limits));
  const auto has = [&](std::string_view key) { return text.find(key) != std::string::npos; };
  if (!IsJsonObject(text) || !simdjson::validate_utf8(text) ||
      !(has("\"model_type\"") || has("\"architecture")))
    return std::nullopt;
  return std::string(WithoutByteOrderMark(text));
}

}  // namespace

absl::Status CheckEndsAt(const ByteSource& file, std::uint64_t offset) {
  if (file.size() == offset) return absl::OkStatus();
  return Unavailable(Counted(file.size().value_or(0) - offset, "byte"), " left over at offset ",
                     offset, "; the file is damaged");
}

absl::StatusOr<std::optional<Checkpoint>> ReadCheckpointFile(CheckpointFile file,
                                                             std::string_view head,
                                                             const OpenOptions& options) {
  const std::optional<CheckpointFormat> format = CheckpointFormatOf(head);
  if (format ? format == CheckpointFormat::kShardIndex : PackingOf(head) != Packing::kZip)
    return std::nullopt;
  LC_ASSIGN_OR_RETURN(file, Seekable(file, options.limits));
  return WhileUnchanged({ModelPart{file}}, [&]() -> absl::StatusOr<std::optional<Checkpoint>> {
    absl::StatusOr<std::optional<Checkpoint>> read = ReadByFormat(file, format, options);
    LC_RETURN_IF_ERROR(Annotate(file->name(), read.status()));
    std::optional<Checkpoint>& checkpoint = *read;
    if (!checkpoint) return std::nullopt;
    LC_RETURN_IF_ERROR(
        Annotate(file->name(), CheckRecords(checkpoint->index.records, *file, options.limits)));
    for (std::string& warning : checkpoint->warnings) warning = Cat(file->name(), ": ", warning);
    checkpoint->files = {{file}};
    return read;
  });
}

absl::StatusOr<std::optional<Model>> OpenCheckpoint(const std::shared_ptr<ByteSource>& file,
                                                    std::string_view head,
                                                    const Neighbourhood* beside,
                                                    const OpenOptions& options) {
  std::optional<Checkpoint> checkpoint;
  if (CheckpointFormatOf(head) != CheckpointFormat::kShardIndex) {
    LC_ASSIGN_OR_RETURN(checkpoint, ReadCheckpointFile(file, head, options));
  } else if (beside != nullptr) {
    LC_ASSIGN_OR_RETURN(checkpoint, ReadShards(file, *beside, options));
  } else {
    return InvalidArgument(
        file->name(),
        ": this is an index of shards, which are found beside it; name it by its path");
  }
  if (!checkpoint) return std::nullopt;
  if (beside != nullptr && options.find_program) {
    const absl::StatusOr<std::optional<std::string>> config = ReadConfig(*beside, options.limits);
    if (absl::IsResourceExhausted(config.status())) return config.status();
    if (!config.ok())
      checkpoint->warnings.push_back(Cat("the config is left out: ", config.status().message()));
    if (const auto text = config.value_or(std::nullopt))
      checkpoint->index.context[kConfigKey] = *text;
  }
  return WithRecords(std::move(checkpoint->index), {.parts = std::move(checkpoint->files),
                                                    .warnings = std::move(checkpoint->warnings),
                                                    .limits = options.limits});
}

}  // namespace loadcombine
