#include "convert/verify/listed_hashes.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <set>
#include <utility>

#include "core/platform/paths.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/cursor.h"
#include "serialize/io/file_type.h"
#include "serialize/io/memory_source.h"
#include "serialize/io/read_ahead_tree.h"
#include "serialize/model/model_files.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

constexpr std::array kUsualSumsNames = {"SHA256SUMS", "SHA256SUMS.txt", "sha256sums.txt"};
constexpr const char* kLoneSumSuffix = ".sha256";

std::size_t CountPathParts(const fs::path& path) { return std::distance(path.begin(), path.end()); }

// How many of their last parts two paths share.
std::size_t CountCommonEnd(const fs::path& one, const fs::path& other) {
  const std::vector<fs::path> first(one.begin(), one.end());
  const std::vector<fs::path> second(other.begin(), other.end());
  return std::mismatch(first.rbegin(), first.rend(), second.rbegin(), second.rend()).first -
         first.rbegin();
}

// The file's path within `folder`, or else its name.
fs::path NameWithin(const fs::path& folder, const fs::path& file) {
  const fs::path inside = file.lexically_normal().lexically_relative(folder.lexically_normal());
  return !folder.empty() && StaysInFolder(StringOf(inside)) ? inside : file.filename();
}

// An entry with no name is for the file that its list is named after.
fs::path NameOfEntry(const SumsEntry& entry, const fs::path& list) {
  if (!entry.name.empty()) return fs::path(entry.name).lexically_normal();
  return list.extension() == kLoneSumSuffix ? list.stem() : list.filename();
}

}  // namespace

absl::Status ListedHashes::ReadGiven(const fs::path& path) {
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, LocalFiles().KindOf(path));
  if (kind == FileTree::Kind::kFolder) {
    given_folder_ = path;
    return absl::OkStatus();
  }
  LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> source, LocalFiles().Open(path));
  LC_ASSIGN_OR_RETURN(given_, Read(source, path, /*is_given=*/true));
  return absl::OkStatus();
}

absl::StatusOr<ListedHashes::List> ListedHashes::Read(const std::shared_ptr<ByteSource>& source,
                                                      const fs::path& path, bool is_given) {
  LC_ASSIGN_OR_RETURN(const std::string head, HeadOf(*source));
  LC_RETURN_IF_ERROR(Annotate(source->name(), CheckStartsLikeSums(head)));
  LC_ASSIGN_OR_RETURN(const std::string text, ReadWhole(source, limits_));
  absl::StatusOr<SumsFile> sums = ParseSumsFile(text, limits_);
  LC_RETURN_IF_ERROR(Annotate(source->name(), sums.status()));

  if (const std::vector<std::size_t>& bad = sums->bad_lines; !bad.empty()) {
    warnings_.push_back(Cat(source->name(), ": line ", bad.front(),
                            bad.size() > 1 ? Cat(" and ", bad.size() - 1, " more are") : " is",
                            " not in the form of sha256sum, and not used"));
  }

  List list{.path = path, .sums = *std::move(sums), .is_given = is_given};
  for (std::size_t i = 0; i < list.sums.entries.size(); ++i)
    list.by_file_name.emplace(StringOf(NameOfEntry(list.sums.entries[i], path).filename()), i);
  return list;
}

// Nobody asked for this list, so one that cannot be used is only a warning. The result is then
// null.
absl::StatusOr<const ListedHashes::List*> ListedHashes::ReadIfThere(const fs::path& path) {
  const fs::path key = FullPathOf(path);
  if (given_ && key == FullPathOf(given_->path)) return nullptr;
  const auto [entry, is_new] = found_.try_emplace(key);
  std::optional<List>& kept = entry->second;
  if (!is_new) return kept ? &*kept : nullptr;

  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, tree_.KindOf(path));
  if (kind != FileTree::Kind::kFile) return nullptr;
  const absl::StatusOr<std::shared_ptr<ByteSource>> source = tree_.Open(path);
  absl::StatusOr<List> list =
      source.ok() ? Read(*source, path, /*is_given=*/false) : source.status();
  if (list.ok()) return &kept.emplace(*std::move(list));
  if (!IsParseError(list.status())) return list.status();
  warnings_.push_back(Cat(list.status().message(), "; the file is not used"));
  return nullptr;
}

fs::path ListedHashes::FullPathOf(const fs::path& path) const {
  return tree_.is_local() && !path.empty() ? NormalAbsolutePath(path) : path.lexically_normal();
}

ExpectedHash ListedHashes::HashOf(const List& list, const SumsEntry& entry) {
  const bool is_pointer = list.sums.is_lfs_pointer;
  const std::string name = Printable(StringOf(list.path));
  // GCC 12 destroys a nested aggregate twice if a later member's initialiser throws.
  const HashComparison comparison{is_pointer ? HashOrigin::kLfsPointer : HashOrigin::kSumsFile,
                                  list.path, HashAlgorithm::kSha256, entry.sha256};
  return {.comparison = comparison,
          .bytes = entry.bytes,
          .is_given = list.is_given,
          .described = is_pointer ? "the pointer " + name : Cat("line ", entry.line, " of ", name),
          .advice = Cat("copy or download it again, unless the ", is_pointer ? "pointer" : "list",
                        " is of another version")};
}

// Names in a list are relative to wherever it was made. The entry that leads from the list to the
// file counts, or else the one whose name ends most like the file's path.
std::vector<ExpectedHash> ListedHashes::Match(const List& list, const fs::path& file,
                                              const fs::path& folder) const {
  const fs::path full = FullPathOf(file);
  const std::size_t min_common = CountPathParts(NameWithin(folder, file));
  std::pair<std::size_t, bool> best_fit;
  std::set<fs::path> best_names;
  std::vector<ExpectedHash> hashes;

  const auto [first, last] = list.by_file_name.equal_range(StringOf(file.filename()));
  for (auto candidate = first; candidate != last; ++candidate) {
    const SumsEntry& entry = list.sums.entries[candidate->second];
    const fs::path name = NameOfEntry(entry, list.path);
    const bool is_exact = FullPathOf(list.path.parent_path() / name) == full;
    const std::size_t common = is_exact ? SIZE_MAX : CountCommonEnd(name, full);
    const bool is_whole_name = common >= CountPathParts(name);
    const std::pair fit(common, is_whole_name);
    if (common < min_common || (!is_whole_name && !list.is_given) || fit < best_fit) continue;

    if (std::exchange(best_fit, fit) != fit) {
      best_names.clear();
      hashes.clear();
    }
    best_names.insert(name);
    hashes.push_back(HashOf(list, entry));
  }
  if (best_names.size() > 1 && best_fit.first != SIZE_MAX) hashes.clear();
  return hashes;
}

absl::StatusOr<std::vector<ExpectedHash>> ListedHashes::FindGiven(const fs::path& file,
                                                                  const fs::path& folder) {
  if (given_folder_) return FindPointer(*given_folder_ / NameWithin(folder, file));
  return given_ ? Match(*given_, file, folder) : std::vector<ExpectedHash>();
}

// A clone without its LFS files has the small files themselves, which give no hash.
absl::StatusOr<std::vector<ExpectedHash>> ListedHashes::FindPointer(const fs::path& path) {
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, LocalFiles().KindOf(path));
  if (kind != FileTree::Kind::kFile) return std::vector<ExpectedHash>();
  LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> source, OpenFile(path));
  LC_ASSIGN_OR_RETURN(const std::string head, HeadOf(*source));
  if (!StartsLikeLfsPointer(head)) return std::vector<ExpectedHash>();
  LC_ASSIGN_OR_RETURN(const List pointer, Read(source, path, /*is_given=*/true));
  return std::vector{HashOf(pointer, pointer.sums.entries.front())};
}

void ListedHashes::WillFindBeside(std::span<const fs::path> files) const {
  std::map<fs::path, std::vector<std::string>> by_folder;
  for (const fs::path& file : files) {
    std::vector<std::string>& names = by_folder[file.parent_path()];
    if (names.empty()) names.assign(kUsualSumsNames.begin(), kUsualSumsNames.end());
    names.push_back(StringOf(file.filename()) + kLoneSumSuffix);
  }
  for (auto& [folder, names] : by_folder) tree_.WillOpen({folder, std::move(names)});
}

absl::StatusOr<std::vector<ExpectedHash>> ListedHashes::FindBeside(const fs::path& file,
                                                                   const fs::path& folder) {
  const fs::path lone = fs::path(file).concat(kLoneSumSuffix);
  std::vector<fs::path> paths = {lone};
  for (const char* name : kUsualSumsNames) {
    paths.push_back(file.parent_path() / name);
    if (!folder.empty()) paths.push_back(folder / name);
  }

  std::set<const List*> seen;
  std::vector<ExpectedHash> hashes;
  for (const fs::path& path : paths) {
    LC_ASSIGN_OR_RETURN(const List* list, ReadIfThere(path));
    if (list == nullptr || !seen.insert(list).second) continue;
    // A file and its lone sum are often renamed together.
    std::vector<ExpectedHash> found = path == lone && list->sums.entries.size() == 1
                                          ? std::vector{HashOf(*list, list->sums.entries.front())}
                                          : Match(*list, file, folder);
    if (found.empty()) continue;

    if (tree_.is_local()) {
      LC_ASSIGN_OR_RETURN(const auto modified, ModifiedAt(file));
      LC_ASSIGN_OR_RETURN(const auto recorded, ModifiedAt(path));
      for (ExpectedHash& hash : found)
        hash.is_older_than_file = IsModifiedSince(modified, recorded);
    }
    std::ranges::move(found, std::back_inserter(hashes));
  }
  return hashes;
}

std::vector<ExpectedHash> ListedHashes::AllGiven() const {
  std::vector<ExpectedHash> hashes;
  if (!given_) return hashes;
  for (const SumsEntry& entry : given_->sums.entries) hashes.push_back(HashOf(*given_, entry));
  return hashes;
}

absl::StatusOr<std::vector<fs::path>> ListedHashes::FilesUnder(const fs::path& folder) {
  std::vector<const List*> lists = {given_ ? &*given_ : nullptr};
  for (const char* name : kUsualSumsNames) {
    LC_ASSIGN_OR_RETURN(lists.emplace_back(), ReadIfThere(folder / name));
  }
  std::erase(lists, nullptr);

  // A list that was made from above the folder has the folder's name before each file's.
  const fs::path full = FullPathOf(folder / "");
  const std::string prefix = StringOf(full.parent_path().filename() / "");
  std::vector<fs::path> files;
  for (const List* list : lists) {
    for (const SumsEntry& entry : list->sums.entries) {
      if (entry.name.empty()) continue;
      const std::string name = StringOf(NameOfEntry(entry, list->path));
      const fs::path from_list =
          FullPathOf(list->path.parent_path() / name).lexically_relative(full);

      // If no reading of the name leads to a file, the first that lies in the folder is missing.
      std::optional<fs::path> chosen;
      if (StaysInFolder(StringOf(from_list))) chosen = from_list;
      const std::string shorter = name.starts_with(prefix) ? name.substr(prefix.size()) : name;
      for (const fs::path& inside : {from_list, fs::path(name), fs::path(shorter)}) {
        if (!StaysInFolder(StringOf(inside))) continue;
        LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, tree_.KindOf(folder / inside));
        if (kind != FileTree::Kind::kFile) continue;
        chosen = inside;
        break;
      }
      // `sha256sum * > SHA256SUMS` lists the list itself from the second time on.
      if (chosen && chosen->filename() != list->path.filename()) files.push_back(*chosen);
    }
  }
  return files;
}

}  // namespace loadcombine
