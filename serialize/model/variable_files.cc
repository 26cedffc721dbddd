#include "serialize/model/variable_files.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/platform/paths.h"
#include "core/platform/platform.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/diagnosis.h"
#include "serialize/diagnosis/names.h"
#include "serialize/io/cursor.h"
#include "serialize/io/file_type.h"
#include "serialize/io/read_ahead_tree.h"
#include "serialize/model/index.h"
#include "serialize/model/model_files.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxVariableFolderDepth = 32;
constexpr std::size_t kMaxFilesProbed = 64;

bool IsHiddenFile(const fs::path& path) { return StringOf(path.filename()).starts_with('.'); }

absl::StatusOr<std::vector<std::string>> SortedNamesIn(const fs::path& folder,
                                                       const FileTree& tree) {
  absl::StatusOr<std::vector<std::string>> names = tree.List(folder);
  LC_RETURN_IF_ERROR(Annotate(Printable(StringOf(folder)), names.status()));
  std::sort(names->begin(), names->end());
  return names;
}

Model OneVariable(const std::shared_ptr<ByteSource>& file, RecordKind kind, const std::string& name,
                  const Limits& limits) {
  return {.parts = {{file, std::vector{RecordSpec{kind, name}}}}, .limits = limits};
}

// The kind of the one record that covers the file, if there is such a record.
absl::StatusOr<std::optional<RecordKind>> KindOfVariable(const std::shared_ptr<ByteSource>& file,
                                                         std::string_view head,
                                                         const Limits& limits) {
  // A tensor starts with four zero bytes. Cut to eight, it would pass for an empty vocabulary.
  const bool may_be_vocab = head.find_first_not_of('\0') < 4;
  for (const RecordKind kind :
       {RecordKind::kDense, RecordKind::kSelectedRows, RecordKind::kVocab}) {
    if ((kind == RecordKind::kVocab) != may_be_vocab) continue;
    LC_ASSIGN_OR_RETURN(const bool parses, Parses(OneVariable(file, kind, "", limits)));
    if (parses) return kind;
  }
  return std::nullopt;
}

// Whether a file that does not parse as a variable is shown not to be a damaged one either.
bool IsAnotherKindOfFile(const fs::path& path, const std::string& head) {
  if (HasSideFileName(path) || HasModelFileName(path)) return true;
  if (HasGeneratedVariableName(path) || head.empty() || DiagnoseFailedDownload(head)) return false;

  // IsText takes no fewer than eight bytes.
  return IsText(head + std::string(8, ' ')) || DiagnoseForeignFile(head);
}

class VariableFolderReader {
 public:
  VariableFolderReader(const fs::path& folder, const FileTree& tree, const Limits& limits)
      : folder_(folder), tree_(tree), model_{.limits = limits} {}

  absl::StatusOr<Model> Read() && {
    LC_RETURN_IF_ERROR(AddFolder(folder_, "", /*depth=*/0));
    std::ranges::sort(model_.parts, {},
                      [](const ModelPart& part) { return part.expected->front().name; });
    return std::move(model_);
  }

 private:
  absl::Status AddFolder(const fs::path& folder, const std::string& prefix, std::size_t depth) {
    if (depth > kMaxVariableFolderDepth) {
      return OverLimit(Printable(StringOf(folder)), ": folders are nested more than ",
                       kMaxVariableFolderDepth, " deep; a link may lead in a circle");
    }
    LC_ASSIGN_OR_RETURN(const std::vector<std::string> names, SortedNamesIn(folder, tree_));
    tree_.WillOpen({.folder = folder, .names = names, .are_opened_briefly = true});
    for (const std::string& each : names) {
      LC_RETURN_IF_ERROR(
          Annotate(Printable(StringOf(folder_)), model_.limits.Check(Limit::kRecords, ++entries_)));
      const std::string name = prefix + each;
      LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, tree_.KindOf(folder / each));

      if (kind == FileTree::Kind::kFile) {
        LC_RETURN_IF_ERROR(AddFile(name));
      } else if (kind == FileTree::Kind::kFolder && !IsHiddenFile(each)) {
        LC_RETURN_IF_ERROR(AddFolder(folder / each, name + "/", depth + 1));
      } else if (kind == FileTree::Kind::kAbsent && !HasSideFileName(each)) {
        return Missing(Printable(StringOf(folder / each)),
                       ": this links to a file that does not exist, and may have been a variable");
      } else {
        Omit(name, "not a Paddle variable", HasSideFileName(each));
      }
    }
    return absl::OkStatus();
  }

  absl::Status AddFile(const std::string& name) {
    LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> file, tree_.OpenBriefly(folder_ / name));
    LC_ASSIGN_OR_RETURN(const std::string head, HeadOf(*file));
    LC_ASSIGN_OR_RETURN(const std::optional<RecordKind> kind,
                        KindOfVariable(file, head, model_.limits));
    if (!kind && IsAnotherKindOfFile(name, head)) {
      Omit(name, "not a Paddle variable", HasSideFileName(name));
    } else if (IsHiddenFile(name)) {
      Omit(name, "a hidden file is taken for a temporary copy", /*is_harmless=*/false);
    } else {
      return AddVariable(file, kind.value_or(RecordKind::kDense), name);
    }
    return absl::OkStatus();
  }

  absl::Status AddVariable(const std::shared_ptr<ByteSource>& file, RecordKind kind,
                           const std::string& name) {
    Model variable = OneVariable(file, kind, name, model_.limits);
    const absl::StatusOr<std::vector<Record>> records = BuildIndex(variable);
    absl::Status status = records.status();
    if (records.ok() && records->front().name != name) {
      status = Mismatched(file->name(), ": this is an indexed file of ",
                          Printable(KeyOf(records->front())));
    }

    if (status.ok()) model_.parts.push_back(std::move(variable.parts[0]));
    if (status.ok() || !IsParseError(status) || HasGeneratedVariableName(name)) return status;
    return WithMessage(status, Cat(status.message(), "; if this file is not one of the model's ",
                                   "variables, move it out of the folder"));
  }

  void Omit(const std::string& name, const char* reason, bool is_harmless) {
    model_.omitted.push_back({name, reason, is_harmless, Printable(StringOf(folder_))});
  }

  const fs::path& folder_;
  const FileTree& tree_;
  Model model_;
  std::uint64_t entries_ = 0;
};

absl::StatusOr<bool> IsVariableFile(const fs::path& path, const FileTree& tree,
                                    const Limits& limits) {
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, tree.KindOf(path));
  if (kind != FileTree::Kind::kFile) return false;
  if (HasGeneratedVariableName(path)) return true;
  LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> file, tree.OpenBriefly(path));
  LC_ASSIGN_OR_RETURN(const std::string head, HeadOf(*file));
  LC_ASSIGN_OR_RETURN(const std::optional<RecordKind> record, KindOfVariable(file, head, limits));
  return record.has_value();
}

}  // namespace

bool HasGeneratedVariableName(const fs::path& path) {
  return MatchesGlob(".[wb]_[0-9]*", StringOf(path.extension()));
}

bool HasSideFileName(const fs::path& path) {
  constexpr std::array kPatterns = {
      ".*",    "_success", "license", "license[.-]*", "notice", "readme", "*.info", "*.json",
      "*.log", "*.md",     "*.py",    "*.pyc",        "*.sh",   "*.txt",  "*.yaml", "*.yml"};
  const std::string name = absl::AsciiStrToLower(StringOf(path.filename()));
  return std::ranges::any_of(kPatterns, [&](const char* each) { return MatchesGlob(each, name); });
}

absl::StatusOr<bool> HoldsVariableFiles(const fs::path& folder, const FileTree& tree,
                                        const Limits& limits) {
  LC_ASSIGN_OR_RETURN(std::vector<std::string> names, SortedNamesIn(folder, tree));
  std::erase_if(names, HasSideFileName);
  names.resize(std::min(names.size(), kMaxFilesProbed));
  tree.WillOpen({.folder = folder, .names = names, .are_opened_briefly = true});
  for (const std::string& name : names) {
    LC_ASSIGN_OR_RETURN(const bool is_variable, IsVariableFile(folder / name, tree, limits));
    if (is_variable) return true;
  }
  return false;
}

absl::StatusOr<Model> OpenVariableFolder(const fs::path& folder, const FileTree& tree,
                                         const Limits& limits) {
  return VariableFolderReader(folder, tree, limits).Read();
}

bool IsStoredByVariable(const Model& model) {
  return !model.parts.empty() && std::ranges::all_of(model.parts, [](const ModelPart& part) {
    if (part.source == nullptr || !part.expected || part.expected->size() != 1) return false;
    const std::optional<std::string>& name = part.expected->front().name;
    return name && StringOf(PathInNameOf(*part.source)).ends_with("/" + *name);
  });
}

}  // namespace loadcombine
