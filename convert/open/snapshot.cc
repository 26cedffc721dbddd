#include "convert/open/snapshot.h"

#include <algorithm>
#include <iterator>

#include "convert/json/json_reader.h"
#include "convert/open/folder.h"
#include "core/platform/paths.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/names.h"
#include "serialize/io/memory_source.h"
#include "serialize/model/model_files.h"
#include "serialize/model/shared_parameters.h"
#include "serialize/model/variable_files.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;
using FileNames = std::vector<std::string>;

constexpr std::string_view kOnlyPartCached = " only part of this repository, and lacks ";

// Empty if there is none.
std::string ListedString(simdjson::dom::element details, const char* key) {
  std::string_view text;
  return details[key].get(text) == simdjson::SUCCESS ? std::string(text) : "";
}

// The files directly in `inside`.
absl::StatusOr<std::optional<FileNames>> ReadListing(const fs::path& file, const fs::path& inside) {
  LC_ASSIGN_OR_RETURN(const std::optional<RepositoryListing> listing, ReadRepositoryListing(file));
  if (!listing) return std::nullopt;
  const std::string prefix = StringOf(inside / "");
  FileNames names;
  for (const auto& [path, details] : *listing) {
    if (path.starts_with(prefix) && path.find('/', prefix.size()) == path.npos)
      names.push_back(path.substr(prefix.size()));
  }
  return names;
}

// The files that would be read instead of `chosen`, or that it would have to be chosen among.
FileNames RivalsOf(const std::string& chosen, const SnapshotFolder& folder) {
  if (const auto& listing = folder.listing()) {
    FileNames rivals = CheckpointsAmong(*listing);
    if (std::ranges::none_of(rivals, IsUsualCheckpoint))
      std::ranges::copy_if(*listing, std::back_inserter(rivals), HasParameterName);
    return rivals;
  }
  // No repository prefers another file to safetensors under a usual name.
  if (IsUsualCheckpoint(chosen) && chosen.find(".safetensors") != chosen.npos) return {};
  FileNames usual = UsualCheckpointFiles();
  usual.erase(std::ranges::find(usual, chosen), usual.end());
  return usual;
}

// Whether the repository marks the file as one that a layer's methods share.
bool IsListedAsShared(const fs::path& parameters, const SnapshotFolder& folder) {
  const std::string mark = StringOf(parameters.filename().replace_extension(".meta"));
  return folder.listing() && std::ranges::binary_search(*folder.listing(), mark);
}

// Without its program, an exported Paddle model has no names.
absl::StatusOr<FileNames> UnfetchedProgramsOf(const fs::path& parameters,
                                              const SnapshotFolder& folder) {
  if (IsListedAsShared(parameters, folder)) {
    FileNames names = folder.listing().value_or(FileNames());
    std::erase_if(names, [&](const fs::path& name) {
      const fs::path suffix = name.extension();
      return !IsNamedAsMethodOf(name, parameters) ||
             (suffix != ".json" && suffix != ".pdmodel" && suffix != ".meta");
    });
    return folder.Unfetched(names);
  }
  LC_ASSIGN_OR_RETURN(const auto cached, ProgramsNamedLike(parameters, LocalFiles(), Limits()));
  if (!cached.empty()) return FileNames();
  if (parameters.extension() != ".pdiparams") return folder.Unfetched({"__model__"});
  const std::string stem = StringOf(parameters.stem());
  return folder.Unfetched({stem + ".json", stem + ".pdmodel"});
}

absl::StatusOr<FileNames> UnfetchedBesideExport(const fs::path& parameters,
                                                const SnapshotFolder& folder) {
  LC_ASSIGN_OR_RETURN(FileNames names, UnfetchedProgramsOf(parameters, folder));
  const bool is_shared = IsListedAsShared(parameters, folder);
  for (const std::string& name : folder.listing().value_or(FileNames{"inference.pdiparams"})) {
    if (HasParameterName(name) && !(is_shared && IsNamedAsMethodOf(name, parameters)))
      names.push_back(name);
  }
  return folder.Unfetched(names);
}

// With no program to list the variables, only the repository's listing shows that all are cached.
absl::StatusOr<std::optional<std::string>> CheckCachedVariables(const HubCacheEntry& entry,
                                                                const SnapshotFolder& folder) {
  const absl::Status usual = FindModelFiles(entry.path, LocalFiles(), Limits()).status();
  const absl::Status variables =
      FindVariableFolder(entry.path, usual, LocalFiles(), Limits()).status();
  if (variables == usual) return std::nullopt;
  LC_RETURN_IF_ERROR(variables);
  if (!folder.listing()) {
    return Cat(Printable(StringOf(entry.path)),
               ": neither a program nor the repository's listing shows whether the cache has every "
               "variable's file; ",
               DownloadAdvice(entry.name));
  }

  LC_ASSIGN_OR_RETURN(FileNames unfetched,
                      folder.Unfetched(folder.listing().value_or(FileNames())));
  std::erase_if(unfetched, HasSideFileName);
  if (unfetched.empty()) return std::nullopt;
  return Missing(folder.DescribeUnfetched(unfetched));
}

}  // namespace

absl::StatusOr<std::optional<RepositoryListing>> ReadRepositoryListing(const fs::path& file) {
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, LocalFiles().KindOf(file));
  if (kind != FileTree::Kind::kFile) return std::nullopt;
  const absl::StatusOr<std::shared_ptr<ByteSource>> source = OpenFile(file);
  if (absl::IsResourceExhausted(source.status())) return source.status();
  if (!source.ok()) return std::nullopt;  // In a shared cache, only its owner may read it.
  LC_ASSIGN_OR_RETURN(const std::string text, ReadWhole(*source, Limits()));

  simdjson::dom::parser parser;
  const absl::StatusOr<simdjson::dom::object> tree = ParseJsonObject(parser, text, "the listing");
  if (absl::IsResourceExhausted(tree.status())) return tree.status();
  std::int64_t version = 0;
  simdjson::dom::object files;
  if (!tree.ok() || (*tree)["format_version"].get(version) != simdjson::SUCCESS || version != 1 ||
      (*tree)["files"].get(files) != simdjson::SUCCESS)
    return std::nullopt;

  RepositoryListing listing;
  for (const auto [path, details] : files) {
    ListedFile& listed = listing[std::string(path)];
    listed.etag = ListedString(details, "lfs_sha256");
    if (listed.etag.empty()) listed.etag = ListedString(details, "blob_id");
    listed.xet_hash = ListedString(details, "xet_hash");
    if (std::uint64_t bytes = 0; details["size"].get(bytes) == simdjson::SUCCESS)
      listed.bytes = bytes;
  }
  return listing;
}

absl::StatusOr<SnapshotFolder> SnapshotFolder::Of(const HubCacheEntry& entry) {
  const fs::path named = entry.name.file;
  const fs::path inside = entry.is_folder ? named : named.parent_path();
  SnapshotFolder folder;
  folder.cached_ = entry.is_folder ? entry.path : entry.path.parent_path();
  folder.absent_ = entry.repository / ".no_exist" / entry.commit / inside;
  LC_ASSIGN_OR_RETURN(folder.listing_,
                      ReadListing(entry.repository / "trees" / (entry.commit + ".json"), inside));
  return folder;
}

absl::StatusOr<FileNames> SnapshotFolder::Unfetched(const FileNames& names) const {
  FileNames unfetched;
  for (const std::string& name : names) {
    if (listing_ && !std::binary_search(listing_->begin(), listing_->end(), name)) continue;
    LC_ASSIGN_OR_RETURN(FileTree::Kind kind, LocalFiles().KindOf(cached_ / name));
    if (kind == FileTree::Kind::kAbsent && !listing_) {
      LC_ASSIGN_OR_RETURN(kind, LocalFiles().KindOf(absent_ / name));
    }
    if (kind == FileTree::Kind::kAbsent) unfetched.push_back(name);
  }
  return unfetched;
}

std::string SnapshotFolder::DescribeUnfetched(const FileNames& names) const {
  constexpr std::size_t kMaxNamed = 3;
  return Cat(Printable(StringOf(cached_)), ": the cache ", listing_ ? "holds" : "may hold",
             kOnlyPartCached, ListOfNames(names, kMaxNamed));
}

bool IsAboutUnfetchedFiles(std::string_view warning) {
  return warning.find(kOnlyPartCached) != warning.npos;
}

absl::StatusOr<std::optional<std::string>> CheckCachedModel(const HubCacheEntry& entry,
                                                            const SnapshotFolder& folder) {
  const auto warn = [&](const FileNames& unfetched,
                        const std::string& read) -> std::optional<std::string> {
    if (unfetched.empty()) return std::nullopt;
    return Cat(folder.DescribeUnfetched(unfetched), ", so ", Printable(read), " is read; ",
               DownloadAdvice(entry.name));
  };
  if (!entry.is_folder) {
    if (!HasParameterName(entry.path)) return std::nullopt;
    LC_ASSIGN_OR_RETURN(const FileNames programs, UnfetchedProgramsOf(entry.path, folder));
    return warn(programs, StringOf(entry.path.filename()));
  }

  absl::StatusOr<FileNames> cached = LocalFiles().List(entry.path);
  LC_RETURN_IF_ERROR(Annotate(Printable(StringOf(entry.path)), cached.status()));
  std::sort(cached->begin(), cached->end());
  if (const auto name = std::ranges::find_if(*cached, HasParameterName); name != cached->end()) {
    LC_ASSIGN_OR_RETURN(const FileNames others, UnfetchedBesideExport(entry.path / *name, folder));
    return warn(others, *name);
  }

  // With no checkpoint, it is a Paddle model with a file for each variable, or an error anyway.
  const FileNames found = CheckpointsAmong(*cached);
  if (found.empty()) return CheckCachedVariables(entry, folder);
  const std::string& chosen = found[0];
  const FileNames rivals = RivalsOf(chosen, folder);
  LC_ASSIGN_OR_RETURN(const FileNames unfetched, folder.Unfetched(rivals));
  if (unfetched.empty()) {
    // What the cached folder shows is warned of as in any folder.
    const std::string others = ListPassedOver(folder.listing().value_or(FileNames()), chosen);
    if (others.empty() || others == ListPassedOver(*cached, chosen)) return std::nullopt;
    return Cat(Printable(StringOf(entry.path / chosen)),
               " is read as the only checkpoint in its folder, though the repository also has ",
               others, "; name the file if it is the one you want");
  }

  // A file that may well be the model is read with a warning, since the hub may be out of reach.
  // Only a download of the whole repository fetches its .gitattributes.
  LC_ASSIGN_OR_RETURN(
      const FileTree::Kind attributes,
      LocalFiles().KindOf(entry.repository / "snapshots" / entry.commit / ".gitattributes"));
  const bool is_likely = !IsVariantOrComponent(chosen) || attributes == FileTree::Kind::kFile;
  const bool is_same = rivals.size() == 1 && AreSameWeights(chosen, rivals[0]);
  const bool is_ruled_out = folder.listing() && std::ranges::count(rivals, chosen) == 0;
  if (found.size() == 1 && (is_same || (!is_ruled_out && is_likely)))
    return warn(unfetched, chosen);
  return Missing(folder.DescribeUnfetched(unfetched), "; name ", Printable(chosen),
                 " after a colon if that is the file you want");
}

}  // namespace loadcombine
