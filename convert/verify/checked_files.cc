#include "convert/verify/checked_files.h"

#include <algorithm>
#include <iterator>
#include <unordered_set>
#include <utility>

#include "core/platform/paths.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/names.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;
using OpenedFile = HashingTree::OpenedFile;

// The files of the model's parts. Where those lie in an archive or in memory, or the model has not
// opened, it is the largest file.
std::unordered_set<const OpenedFile*> FilesWithWeights(const std::vector<OpenedFile>& opened,
                                                       const Model* model) {
  std::unordered_set<const ByteSource*> parts;
  if (model != nullptr) {
    for (const ModelPart& part : model->parts) parts.insert(part.source.get());
  }
  std::unordered_set<const OpenedFile*> files;
  for (const OpenedFile& file : opened) {
    if (parts.contains(file.source.lock().get())) files.insert(&file);
  }
  if (files.empty() && !opened.empty()) {
    files.insert(&*std::ranges::max_element(
        opened, {}, [](const OpenedFile& file) { return file.size.value_or(UINT64_MAX); }));
  }
  return files;
}

bool HasGivenHash(const CheckedFile& file) {
  return std::ranges::any_of(file.hashes, &ExpectedHash::is_given);
}

void StartHashing(const CheckedFile& file) {
  std::vector<HashAlgorithm> algorithms;
  for (const ExpectedHash& hash : file.hashes) algorithms.push_back(hash.comparison.algorithm);
  if (!file.candidates.empty()) algorithms.push_back(HashAlgorithm::kSha256);
  if (file.hasher != nullptr) file.hasher->Start(algorithms);
}

}  // namespace

absl::Status CheckedFileFinder::ReadGivenSums() {
  return options_.sums ? lists_.ReadGiven(*options_.sums) : absl::OkStatus();
}

absl::StatusOr<std::vector<CheckedFile>> CheckedFileFinder::Find(
    const HashingTree& opened, const Model* model, const std::optional<fs::path>& local_program,
    const fs::path& folder) && {
  folder_ = folder;
  LC_RETURN_IF_ERROR(AddOpenedFiles(opened, model));
  if (local_program) LC_RETURN_IF_ERROR(AddLocalProgram(*local_program));
  if (options_.covers_folder && !folder.empty()) LC_RETURN_IF_ERROR(AddOtherFiles());

  // Without a model it is not known which files hold weights, so a list need not have any.
  if (const absl::Status given = ApplyGivenSumsToWeights(); !given.ok() && model != nullptr)
    return given;
  std::ranges::for_each(files_, StartHashing);
  return std::move(files_);
}

absl::Status CheckedFileFinder::AddOpenedFiles(const HashingTree& opened, const Model* model) {
  std::vector<fs::path> paths;
  for (const OpenedFile& each : opened.opened()) {
    if (each.has_neighbours) paths.push_back(each.path);
  }
  lists_.WillFindBeside(paths);

  const auto weights = FilesWithWeights(opened.opened(), model);
  for (const OpenedFile& each : opened.opened()) {
    const auto [position, is_new] =
        positions_.try_emplace(each.path.lexically_normal(), files_.size());
    if (is_new) {
      files_.push_back({each.path, CheckedFile::Role::kModel});
      LC_RETURN_IF_ERROR(FindHashes(files_.back(), each.has_neighbours));
    }
    CheckedFile& file = files_[position->second];
    if (weights.contains(&each)) file.role = CheckedFile::Role::kWeights;
    if (!each.hasher.expired()) file.hasher = each.hasher.lock();
  }

  // A file that was parsed whole is closed by now.
  for (CheckedFile& file : files_) {
    if (file.hasher != nullptr) continue;
    LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> source, tree_.OpenBriefly(file.path));
    file.hasher = std::make_shared<FileHasher>(source);
  }
  return absl::OkStatus();
}

absl::Status CheckedFileFinder::AddLocalProgram(const fs::path& path) {
  if (!positions_.try_emplace(path.lexically_normal(), files_.size()).second)
    return absl::OkStatus();
  CheckedFile& file = files_.emplace_back(CheckedFile{path, CheckedFile::Role::kModel});
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, LocalFiles().KindOf(path));
  if (kind != FileTree::Kind::kFile) return absl::OkStatus();  // A pipe is used up.
  LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> source, LocalFiles().OpenBriefly(path));
  file.hasher = std::make_shared<FileHasher>(source);
  return FindHashes(file, tree_.is_local());
}

absl::Status CheckedFileFinder::AddOtherFiles() {
  std::vector<fs::path> names;
  if (tree_.is_local()) {
    LC_ASSIGN_OR_RETURN(names, hub_.FilesUnder(folder_));
  }
  LC_ASSIGN_OR_RETURN(const std::vector<fs::path> listed, lists_.FilesUnder(folder_));
  names.insert(names.end(), listed.begin(), listed.end());

  for (const fs::path& name : names) {
    const fs::path path = folder_ / name;
    if (!positions_.try_emplace(path.lexically_normal(), files_.size()).second) continue;
    CheckedFile& file = files_.emplace_back(CheckedFile{path, CheckedFile::Role::kOther});

    // Opening a pipe would wait for its writer.
    LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, tree_.KindOf(path));
    if (kind != FileTree::Kind::kFile) {
      file.unreadable = Missing(Printable(StringOf(path)), ": there is no such file");
      continue;
    }
    const absl::StatusOr<std::shared_ptr<ByteSource>> source = tree_.OpenBriefly(path);
    if (absl::IsResourceExhausted(source.status())) return source.status();
    file.unreadable = source.status();
    if (!source.ok()) continue;
    file.hasher = std::make_shared<FileHasher>(*source);
    LC_RETURN_IF_ERROR(FindHashes(file, /*has_neighbours=*/true));
  }
  return absl::OkStatus();
}

absl::Status CheckedFileFinder::FindHashes(CheckedFile& file, bool has_neighbours) {
  LC_ASSIGN_OR_RETURN(file.hashes, lists_.FindGiven(file.path, folder_));
  if (!has_neighbours) return absl::OkStatus();
  if (tree_.is_local()) {
    LC_ASSIGN_OR_RETURN(std::optional<ExpectedHash> hash, hub_.Find(file.path));
    if (hash) file.hashes.push_back(*std::move(hash));
  }
  LC_ASSIGN_OR_RETURN(std::vector<ExpectedHash> beside, lists_.FindBeside(file.path, folder_));
  std::ranges::move(beside, std::back_inserter(file.hashes));
  return absl::OkStatus();
}

// A stream has no name, and a download is often renamed. So if no name in the list is of any use, a
// model's only file of weights is looked up by its content.
absl::Status CheckedFileFinder::ApplyGivenSumsToWeights() {
  std::vector<CheckedFile*> weights;
  std::vector<std::string> names;
  for (CheckedFile& file : files_) {
    if (file.role != CheckedFile::Role::kWeights) continue;
    if (HasGivenHash(file)) return absl::OkStatus();
    weights.push_back(&file);
    names.push_back(StringOf(file.path));
  }
  if (!options_.sums || weights.empty()) return absl::OkStatus();

  if (weights.size() == 1 && std::ranges::none_of(files_, HasGivenHash)) {
    weights[0]->candidates = lists_.AllGiven();
    if (!weights[0]->candidates.empty()) return absl::OkStatus();
  }
  constexpr std::size_t kMaxNamed = 3;
  return Mismatched(Printable(StringOf(*options_.sums)), " has no hash for ",
                    ListOfNames(names, kMaxNamed));
}

}  // namespace loadcombine
