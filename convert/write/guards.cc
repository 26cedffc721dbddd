#include "convert/write/guards.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "convert/formats/carried_metadata.h"
#include "convert/formats/format.h"
#include "convert/formats/shards/shards.h"
#include "convert/transform/rename/presets.h"
#include "core/platform/file_descriptor.h"
#include "core/platform/paths.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/names.h"
#include "serialize/io/atomic_file.h"
#include "serialize/io/file_type.h"
#include "serialize/model/variable_files.h"
#include "serialize/save/hub_cache.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kOutputAdvice =
    "name a file to write, such as model.pdiparams, model.safetensors or model.pdparams";

// Not by OpenFile, which would wait for the clock to tick if the file has just been saved.
absl::StatusOr<std::string> HeadOfOldFile(const fs::path& path) {
  LC_ASSIGN_OR_RETURN(const FileDescriptor file, FileDescriptor::OpenToRead(path));
  std::string head(kHeadBytes, '\0');
  LC_ASSIGN_OR_RETURN(const std::size_t got, file.Read(0, std::as_writable_bytes(std::span(head))));
  head.resize(got);
  return head;
}

// Also in capitals, and for formats that are not met among the models that we read.
bool SuggestsOtherFormat(const fs::path& path) {
  const fs::path name = absl::AsciiStrToLower(StringOf(path.filename()));
  const ForeignSuffix* foreign = ForeignSuffixOf(name);
  return foreign != nullptr ? foreign->as_output != ForeignSuffix::AsOutput::kAllowed
                            : HasKnownSuffix(name);
}

// A source that holds no descriptor is named after its file.
bool IsReadFrom(const ModelPart& part, const fs::path& path) {
  if (part.source == nullptr) return false;
  const std::optional<FileRegion> file = part.source->file_region();
  if (file) return IsSameFile(file->descriptor, path);
  return IsSameFile(PathInNameOf(*part.source), path);
}

// A member is named as if its archive were a folder.
bool IsMemberOf(const ModelPart& part, const fs::path& archive) {
  if (part.source == nullptr) return false;
  fs::path folder = PathInNameOf(*part.source).parent_path();
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    if (IsSameFile(folder, archive)) return true;
  }
  return false;
}

// Its own errors do not name the path.
class OutputGuard {
 public:
  OutputGuard(const Format& format, const fs::path& path, const Model& input,
              const ConvertOptions& options)
      : path_(path), input_(input), options_(options), format_(format) {}

  absl::Status Check() {
    if (path_ == kStandardOutput) return absl::OkStatus();
    LC_ASSIGN_OR_RETURN(const PathKind kind, KindOfPath(path_));
    if (kind == PathKind::kFolder || !path_.has_filename()) {
      // Otherwise the writer reports it.
      return options_.must_match_format ? Refusal("this is a folder") : absl::OkStatus();
    }
    LC_RETURN_IF_ERROR(CheckOutsideHubCache(path_, [&](const std::string& warning) {
      warnings_.push_back(warning);
      return absl::OkStatus();
    }));

    if (kind == PathKind::kFile) {
      LC_RETURN_IF_ERROR(CheckOldFile());
      LC_RETURN_IF_ERROR(CheckIsNoInput());
    } else if (KindOfPath(StringOf(path_) + ".pdiparams").value_or(PathKind::kAbsent) ==
               PathKind::kFile) {
      constexpr std::string_view kHides =
          "this is the prefix of a model, which a file of that name would hide";
      LC_RETURN_IF_ERROR(RefuseOrWarn(kHides, kHides));
    }
    return CheckSuffix();
  }

  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  static absl::Status Refusal(std::string_view problem) {
    return InvalidArgument(problem, "; ", kOutputAdvice);
  }

  void Warn(std::string_view warning) {
    warnings_.push_back(Cat(Printable(StringOf(path_)), ": ", warning));
  }

  absl::Status RefuseOrWarn(std::string_view problem, std::string_view warning) {
    if (options_.must_match_format) return Refusal(problem);
    Warn(warning);
    return absl::OkStatus();
  }

  absl::Status CheckSuffix() {
    if (&format_ != &CombinedFormat() || !SuggestsOtherFormat(path_)) return absl::OkStatus();
    const std::string warning =
        Cat("this suffix stands for another format, but the file will be a Paddle combined file; ",
            path_.extension() == ".pdopt"
                ? "paddle.load needs a nested save, which in Python is nested=True"
                : "only .safetensors and .pdparams choose a format");
    if (HasKnownSuffix(path_))
      return RefuseOrWarn("this suffix stands for another format", warning);
    Warn(warning);
    return absl::OkStatus();
  }

  // A file that cannot be read may still be replaced, as it may be the reason for the write.
  absl::Status CheckOldFile() {
    const absl::StatusOr<std::string> head = HeadOfOldFile(path_);
    if (absl::IsResourceExhausted(head.status())) return head.status();
    if (!head.ok()) {
      Warn(Cat("the old file is replaced unseen: ", head.status().message()));
      return absl::OkStatus();
    }

    if (ProgramFormatOf(*head)) return Refusal("this is a model's program, which would be lost");
    if (IsJsonObject(*head)) {
      LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> file, OpenFile(path_));
      LC_ASSIGN_OR_RETURN(const bool is_index, IsShardIndex({file, *head}));
      if (is_index) return Refusal("this is an index of shards, which would be lost");
    }
    if (PackingOf(*head)) {
      constexpr std::string_view kLost =
          "this is an archive or a PyTorch checkpoint, which would be lost";
      if (!input_.parts.empty() && IsMemberOf(input_.parts[0], path_)) return Refusal(kLost);
      return RefuseOrWarn(kLost, "this replaces an archive or a PyTorch checkpoint");
    }

    const absl::StatusOr<const Format*> found = RecognizeFormat({OpenMemory(*head), *head});
    if (absl::IsResourceExhausted(found.status())) return found.status();
    if (found.ok() && (*found == &format_ || *found == &CombinedFormat())) return absl::OkStatus();
    return RefuseOrWarn("this is a checkpoint of another format, which would be lost",
                        "this replaces a checkpoint of another format");
  }

  absl::Status CheckIsNoInput() {
    const ModelInfo info = InfoOf(input_);
    for (const fs::path& file : SideFiles(info)) {
      if (IsSameFile(file, path_))
        return InvalidArgument("the conversion reads this; write to another file");
    }

    const auto is_replaced = [&](const ModelPart& part) { return IsReadFrom(part, path_); };
    if (std::ranges::none_of(input_.parts, is_replaced)) return absl::OkStatus();
    // Only the tensors are read, so nothing else would be left of a pickle or an .npz.
    if (info.has_unread_content) {
      return InvalidArgument(
          "this file can hold more than tensors, which would be lost; write to another file");
    }
    if (std::ranges::all_of(input_.parts, is_replaced)) return absl::OkStatus();

    // No index or program depends on files that the caller has put together.
    if (info.format == "records" ||
        (info.is_as_stored && !input_.program && !IsStoredByVariable(input_))) {
      Warn("this replaces one of the files that are read");
      return absl::OkStatus();
    }
    return InvalidArgument("this is one of the model's ", input_.parts.size(),
                           " files, and the model would no longer load; write to another file");
  }

  // What is read besides the records.
  std::vector<fs::path> SideFiles(const ModelInfo& info) const {
    std::vector<fs::path> files;
    if (options_.rename && options_.rename->table != "auto" && !PresetText(options_.rename->table))
      files.emplace_back(options_.rename->table);
    for (const std::optional<fs::path>& program : {input_.program, options_.for_program}) {
      if (program) files.push_back(fs::path(*program).replace_extension(".pdiparams.info"));
    }
    if (info.context.contains(kConfigKey) && !input_.parts.empty() && input_.parts[0].source)
      files.push_back(PathInNameOf(*input_.parts[0].source).parent_path() / "config.json");
    return files;
  }

  const fs::path& path_;
  const Model& input_;
  const ConvertOptions& options_;
  const Format& format_;
  std::vector<std::string> warnings_;
};

}  // namespace

absl::StatusOr<std::vector<std::string>> GuardOutput(const fs::path& path, const Model& input,
                                                     const ConvertOptions& options) {
  return GuardOutputAs(OutputFormatOf(path), path, input, options);
}

absl::StatusOr<std::vector<std::string>> GuardOutputAs(const Format& format, const fs::path& path,
                                                       const Model& input,
                                                       const ConvertOptions& options) {
  OutputGuard guard(format, path, input, options);
  LC_RETURN_IF_ERROR(Annotate(Printable(StringOf(path)), guard.Check()));
  return guard.warnings();
}

std::optional<std::string> LostOrderWarning(std::span<const std::optional<std::string>> names) {
  const auto is_misplaced = [](const auto& a, const auto& b) { return a && b && a > b; };
  if (std::ranges::adjacent_find(names, is_misplaced) == names.end()) return std::nullopt;
  return "the names are not sorted and a plain file does not hold them, so a Paddle program would "
         "pair the records wrongly";
}

}  // namespace loadcombine
