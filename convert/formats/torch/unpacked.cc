#include "convert/formats/torch/unpacked.h"

#include "core/platform/paths.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/memory_source.h"
#include "serialize/io/read_ahead_tree.h"

namespace loadcombine {

absl::StatusOr<bool> IsUnpackedTorchZip(const Directory& folder) {
  using enum FileTree::Kind;
  const auto kind_of = [&](const char* name) { return folder.tree->KindOf(folder.path / name); };
  LC_ASSIGN_OR_RETURN(const FileTree::Kind pickle, kind_of(kTorchPickleName));
  if (pickle != kFile) return false;
  LC_ASSIGN_OR_RETURN(const FileTree::Kind storages, kind_of("data"));
  if (storages != kFolder) return false;
  LC_ASSIGN_OR_RETURN(const FileTree::Kind version, kind_of("version"));
  if (version == kFile) return true;
  LC_ASSIGN_OR_RETURN(const FileTree::Kind hidden_version, kind_of(".data/version"));
  return hidden_version == kFile;
}

absl::StatusOr<std::optional<std::filesystem::path>> FindUnpackedTorchZip(const Directory& folder) {
  LC_ASSIGN_OR_RETURN(const bool is_here, IsUnpackedTorchZip(folder));
  if (is_here) return folder.path / kTorchPickleName;

  absl::StatusOr<std::vector<std::string>> names = folder.tree->List(folder.path);
  LC_RETURN_IF_ERROR(Annotate(Printable(StringOf(folder.path)), names.status()));
  std::erase_if(*names, [](const std::string& name) { return name.starts_with('.'); });
  if (names->size() != 1) return std::nullopt;
  const Directory only{folder.tree, folder.path / names->front()};
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, folder.tree->KindOf(only.path));
  if (kind != FileTree::Kind::kFolder) return std::nullopt;
  LC_ASSIGN_OR_RETURN(const bool is_below, IsUnpackedTorchZip(only));
  return is_below ? std::optional(only.path / kTorchPickleName) : std::nullopt;
}

UnpackedMembers::UnpackedMembers(const Directory& folder, const std::shared_ptr<ByteSource>& pickle,
                                 const Limits& limits)
    : folder_(folder), limits_(limits) {
  opened_[kTorchPickleName] = {pickle, 0, pickle->size().value_or(0)};
}

absl::Status UnpackedMembers::List() {
  for (const std::string subfolder : {"", "data/", ".data/"}) {
    if (subfolder == ".data/" && !names_.contains(".data")) continue;
    const std::filesystem::path path = folder_.path / subfolder;
    const absl::StatusOr<std::vector<std::string>> names =
        folder_.tree->List(path.empty() ? "." : path);
    LC_RETURN_IF_ERROR(Annotate(Printable(StringOf(path)), names.status()));
    LC_RETURN_IF_ERROR(limits_.Check(Limit::kRecords, names_.size() + names->size()));
    for (const std::string& name : *names) names_.insert(subfolder + name);
    if (subfolder == "data/")
      folder_.tree->WillOpen({.folder = path, .names = *names, .are_opened_briefly = true});
  }
  return absl::OkStatus();
}

absl::StatusOr<const StorageBytes*> UnpackedMembers::Use(const std::string& name) {
  if (const auto known = opened_.find(name); known != opened_.end()) return &known->second;
  if (!Contains(name)) return nullptr;
  const std::filesystem::path path = folder_.path / name;
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, folder_.tree->KindOf(path));
  if (kind != FileTree::Kind::kFile) return nullptr;

  LC_ASSIGN_OR_RETURN(std::shared_ptr<ByteSource> file, folder_.tree->OpenBriefly(path));
  LC_ASSIGN_OR_RETURN(file, Seekable(file, limits_));
  return &(opened_[name] = {file, 0, file->size().value_or(0)});
}

absl::StatusOr<std::string> UnpackedMembers::ReadText(const std::string& name) {
  LC_ASSIGN_OR_RETURN(const StorageBytes* member, Use(name));
  if (member == nullptr) return DataLoss(Printable(name), " beside it is not a file");
  return ReadWholeMember(*member, limits_);
}

// As in any model's folder, other files may lie at the top.
absl::Status UnpackedMembers::Finish(Checkpoint& checkpoint) {
  for (const std::string& name : names_) {
    if (!name.starts_with("data/") || opened_.contains(name)) continue;
    checkpoint.omitted.push_back({name, kUnusedMember, /*is_harmless=*/name.starts_with("data/.")});
  }
  for (const auto& [name, member] : opened_) {
    if (name != kTorchPickleName) checkpoint.side_files.push_back({member.source});
  }
  return absl::OkStatus();
}

}  // namespace loadcombine
