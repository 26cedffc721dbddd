// Joins the parts of a split model. Each is a whole GGUF file, whose metadata gives its place.
#include "convert/formats/gguf/gguf.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "convert/formats/carried_metadata.h"
#include "convert/formats/gguf/gguf_file.h"
#include "convert/formats/shard_opener.h"
#include "core/platform/paths.h"
#include "core/platform/platform.h"
#include "serialize/diagnosis/diagnosis.h"
#include "serialize/diagnosis/names.h"
#include "serialize/io/file_type.h"
#include "serialize/io/memory_source.h"

namespace loadcombine {
namespace {

struct GgufSplit {
  std::uint16_t index = 0;
  std::uint16_t count = 0;  // Under 2 in a file that is not split.
  std::uint64_t tensors = 0;

  bool operator==(const GgufSplit&) const = default;
};

// Takes the keys out, since they describe a file and not the model.
absl::StatusOr<GgufSplit> TakeGgufSplit(Metadata& metadata) {
  const auto take = [&](const char* key, std::uint64_t max) -> absl::StatusOr<std::uint64_t> {
    const auto entry = metadata.extract(key);
    std::uint64_t number = 0;
    if (!entry || (absl::SimpleAtoi(entry.mapped(), &number) && number <= max)) return number;
    return Malformed(key, " is not a count of up to ", max, "; the file is damaged");
  };
  GgufSplit split;
  LC_ASSIGN_OR_RETURN(split.index, take("split.no", UINT16_MAX));
  LC_ASSIGN_OR_RETURN(split.count, take("split.count", UINT16_MAX));
  LC_ASSIGN_OR_RETURN(split.tensors, take("split.tensors.count", INT64_MAX));
  return split;
}

std::string FirstGgufSuffix(const GgufSplit& split) {
  return Cat("-00001-of-", absl::Dec(split.count, absl::kZeroPad5), ".gguf");
}

// None unless the file is the first of several, and is named so.
std::vector<std::string> LaterGgufParts(const ByteSource& file, const GgufSplit& split) {
  const std::string name = StringOf(PathInNameOf(file).filename());
  std::vector<std::string> names;
  if (split.index != 0 || !name.ends_with(FirstGgufSuffix(split))) return names;
  for (std::uint64_t index = 1; index < split.count; ++index)
    names.push_back(GgufPartNamedLike(name, index).value_or(""));
  return names;
}

absl::StatusOr<Checkpoint> ReadLaterGgufPart(const std::shared_ptr<ByteSource>& file,
                                             const GgufSplit& expected, const Limits& limits) {
  LC_ASSIGN_OR_RETURN(const std::string head, HeadOf(*file));
  if (!StartsLikeGguf(head))
    return Malformed(DiagnoseFailedDownload(head).value_or("this is not a GGUF file"));
  LC_ASSIGN_OR_RETURN(Checkpoint part, ReadGgufFile(file, limits));
  LC_ASSIGN_OR_RETURN(const GgufSplit split, TakeGgufSplit(part.metadata));
  if (split == expected) return part;

  const auto describe = [](const GgufSplit& each) {
    return Cat("part ", each.index + 1, " of ", each.count, " of a model with ",
               Counted(each.tensors, "tensor"));
  };
  return Mismatched("this is ", describe(split), ", and not ", describe(expected));
}

absl::Status AddLaterGgufParts(const Directory& directory, const std::vector<std::string>& names,
                               GgufSplit split, const Limits& limits, Checkpoint& whole) {
  const ShardOpener opener(*directory.tree, names.size());
  opener.WillOpen(directory.path, names, HeaderReaderFor({.limits = limits}));
  for (const std::string& name : names) {
    absl::StatusOr<std::shared_ptr<ByteSource>> opened = opener.Open(directory.path / name);
    LC_RETURN_IF_ERROR(Annotate("one of its parts", opened.status()));
    LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> file, Seekable(*opened, limits));
    ++split.index;
    absl::StatusOr<Checkpoint> part = ReadLaterGgufPart(file, split, limits);
    LC_RETURN_IF_ERROR(Annotate(file->name(), part.status()));

    for (Omission& each : part->omitted) each.file = file->name();
    std::ranges::move(part->records, std::back_inserter(whole.records));
    std::ranges::move(part->omitted, std::back_inserter(whole.omitted));
    std::ranges::move(part->warnings, std::back_inserter(whole.warnings));
    whole.metadata.merge(part->metadata);
    whole.side_files.push_back({file});
    LC_RETURN_IF_ERROR(limits.Check(Limit::kRecords, whole.records.size()));
  }
  if (whole.records.size() == split.tensors) return absl::OkStatus();
  return Mismatched("its parts hold ", Counted(whole.records.size(), "tensor"), " where ",
                    split.tensors, " are expected; they may be of different models");
}

}  // namespace

absl::StatusOr<Checkpoint> ReadGguf(const InputFile& input, const OpenOptions& options) {
  LC_ASSIGN_OR_RETURN(Checkpoint checkpoint, ReadGgufFile(input.source, options.limits));
  checkpoint.context[kLayoutKey] = kTorchLayout;
  LC_ASSIGN_OR_RETURN(const GgufSplit split, TakeGgufSplit(checkpoint.metadata));
  if (split.count < 2) return checkpoint;

  const std::vector<std::string> names = LaterGgufParts(*input.source, split);
  if (input.directory && !names.empty()) {
    LC_RETURN_IF_ERROR(
        AddLaterGgufParts(*input.directory, names, split, options.limits, checkpoint));
  } else {
    checkpoint.omitted.push_back(
        {"the rest of the model",
         Cat("this is part ", split.index + 1, " of ", split.count, "; name *",
             FirstGgufSuffix(split), " by its path to read all")});
  }
  return checkpoint;
}

absl::StatusOr<std::vector<std::string>> ListGgufSideFiles(const InputFile& input,
                                                           const Limits& limits) {
  LC_ASSIGN_OR_RETURN(Checkpoint checkpoint, ReadGgufFile(input.source, limits));
  LC_ASSIGN_OR_RETURN(const GgufSplit split, TakeGgufSplit(checkpoint.metadata));
  return LaterGgufParts(*input.source, split);
}

std::optional<std::string> GgufPartNamedLike(const std::string& name, std::uint64_t index) {
  constexpr std::size_t kDigits = 5;
  constexpr std::size_t kTailBytes = std::string_view("00001-of-00002.gguf").size();
  const std::string number = "[0-9][0-9][0-9][0-9][0-9]";
  if (!name.ends_with(".gguf") || !MatchesGlob(Cat("*-", number, "-of-", number, ".gguf"), name))
    return std::nullopt;
  return std::string(name).replace(name.size() - kTailBytes, kDigits,
                                   Cat(absl::Dec(index + 1, absl::kZeroPad5)));
}

}  // namespace loadcombine
