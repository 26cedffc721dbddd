#include "convert/verify/hub_hashes.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "core/platform/paths.h"
#include "core/platform/publisher.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/memory_source.h"
#include "serialize/io/text.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFollowingLinks = "cannot follow its links";
constexpr const char* kDownloadMetadataSuffix = ".metadata";

// REPOSITORY/snapshots/COMMIT/INSIDE.
struct PathInSnapshot {
  fs::path repository;
  std::string commit;
  std::string inside;
};

std::optional<PathInSnapshot> SplitAtSnapshot(const fs::path& path) {
  for (fs::path folder = path; folder.has_relative_path(); folder = folder.parent_path()) {
    const std::string commit = StringOf(folder.filename());
    if (folder.parent_path().filename() == "snapshots" && IsHexOfLength(commit, kSha1Digits))
      return PathInSnapshot{folder.parent_path().parent_path(), commit,
                            StringOf(path.lexically_relative(folder))};
  }
  return std::nullopt;
}

// The hub's ETag is the SHA-256 of a file in LFS, and Git's hash of any other. Some mirrors send a
// plain SHA-1 instead, and others something that is no hash.
std::optional<ExpectedHash> HashInEtag(const std::string& etag, HashOrigin origin,
                                       const fs::path& origin_file) {
  using enum HashAlgorithm;
  const bool is_short = IsHexOfLength(etag, kSha1Digits);
  if (!is_short && !IsHexOfLength(etag, kSha256Digits)) return std::nullopt;
  return ExpectedHash{.comparison = {origin, origin_file, is_short ? kGitSha1 : kSha256,
                                     absl::AsciiStrToLower(etag)},
                      .other_algorithm = is_short ? kSha1 : kGitSha256};
}

std::string AdviceForCachedFile(const std::optional<PathInSnapshot>& place) {
  constexpr std::string_view kPrefix = "models--";
  const std::string folder = place ? StringOf(place->repository.filename()) : "";
  if (!place || !folder.starts_with(kPrefix))
    return "download it again with `hf download --force-download`";
  const std::string repository = absl::StrReplaceAll(folder.substr(kPrefix.size()), {{"--", "/"}});
  return Cat("download it again with `",
             ForcedDownloadCommand({repository, place->commit, place->inside},
                                   place->repository.parent_path()),
             "`");
}

// A repository's blob may link onward to a store that all share. The name there is Xet's hash,
// which looks like a SHA-256 and is none.
absl::StatusOr<std::optional<ExpectedHash>> HashInBlobName(const std::vector<fs::path>& chain) {
  for (const fs::path& path : chain) {
    const fs::path store = path.parent_path();
    if (store.filename() != "blobs") continue;
    LC_ASSIGN_OR_RETURN(const FileTree::Kind kind,
                        LocalFiles().KindOf(store.parent_path() / "snapshots"));
    if (kind == FileTree::Kind::kFolder)
      return HashInEtag(StringOf(path.filename()), HashOrigin::kHubCache, path.lexically_normal());
  }
  return std::nullopt;
}

// Adds all that lies under `folder`, as if that were `inside`. Links to folders are not followed.
absl::Status ListRecursively(const fs::path& folder, const fs::path& inside, const Limits& limits,
                             std::vector<fs::path>& files) {
  absl::StatusOr<std::vector<std::string>> names = LocalFiles().List(folder);
  LC_RETURN_IF_ERROR(Annotate(Printable(StringOf(folder)), names.status()));
  std::ranges::sort(*names);
  for (const std::string& name : *names) {
    const fs::path path = folder / name;
    LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, LocalFiles().KindOf(path));
    if (kind != FileTree::Kind::kFolder) {
      files.push_back(inside / name);
      LC_RETURN_IF_ERROR(limits.Check(Limit::kRecords, files.size()));
      continue;
    }
    const absl::StatusOr<std::vector<fs::path>> chain = LinkChain(path, kFollowingLinks);
    LC_RETURN_IF_ERROR(Annotate(Printable(StringOf(path)), chain.status()));
    if (chain->size() == 1) LC_RETURN_IF_ERROR(ListRecursively(path, inside / name, limits, files));
  }
  return absl::OkStatus();
}

absl::StatusOr<fs::path> RealPlaceOf(const fs::path& file) {
  absl::StatusOr<fs::path> resolved = WithFoldersResolved(file, kFollowingLinks);
  LC_RETURN_IF_ERROR(Annotate(Printable(StringOf(file)), resolved.status()));
  return resolved;
}

}  // namespace

absl::StatusOr<std::optional<ExpectedHash>> HubHashes::Find(const fs::path& file) {
  LC_ASSIGN_OR_RETURN(const fs::path start, RealPlaceOf(file));
  const absl::StatusOr<std::vector<fs::path>> chain = LinkChain(start, kFollowingLinks);
  LC_RETURN_IF_ERROR(Annotate(Printable(StringOf(file)), chain.status()));

  LC_ASSIGN_OR_RETURN(std::optional<ExpectedHash> hash, FindInCache(*chain));
  for (auto link = chain->begin(); !hash && link != chain->end(); ++link) {
    LC_ASSIGN_OR_RETURN(const fs::path place, RealPlaceOf(*link));
    LC_ASSIGN_OR_RETURN(hash, FindInLocalDir(place));
  }
  return hash;
}

absl::StatusOr<std::optional<ExpectedHash>> HubHashes::FindInCache(
    const std::vector<fs::path>& chain) {
  LC_ASSIGN_OR_RETURN(std::optional<ExpectedHash> hash, HashInBlobName(chain));
  if (hash) hash->described = "its name in the Hugging Face cache";

  std::optional<PathInSnapshot> place;
  for (auto link = chain.begin(); !place && link != chain.end(); ++link) {
    LC_ASSIGN_OR_RETURN(const fs::path real, RealPlaceOf(*link));
    place = SplitAtSnapshot(real);
  }

  // The listing serves a cache that has copies in place of links, and a mirror with other ETags.
  if (place) {
    const fs::path listing = place->repository / "trees" / (place->commit + ".json");
    LC_ASSIGN_OR_RETURN(const ListedFile* listed, FindInListing(listing, place->inside));
    if (listed != nullptr && (!hash || hash->comparison.expected == listed->xet_hash)) {
      hash = HashInEtag(listed->etag, HashOrigin::kHubCache, listing);
      if (hash) hash->described = "the Hugging Face cache's listing";
    }
    if (hash && listed != nullptr && hash->comparison.expected == listed->etag)
      hash->bytes = listed->bytes;
  }
  if (hash) hash->advice = AdviceForCachedFile(place);
  return hash;
}

absl::StatusOr<const ListedFile*> HubHashes::FindInListing(const fs::path& listing,
                                                           const std::string& name) {
  if (!listings_.contains(listing)) {
    LC_ASSIGN_OR_RETURN(listings_[listing], ReadRepositoryListing(listing));
  }
  const std::optional<RepositoryListing>& files = listings_[listing];
  return files && files->contains(name) ? &files->at(name) : nullptr;
}

// A file's metadata has three lines: the commit, the ETag, and the time of the download.
absl::StatusOr<std::optional<ExpectedHash>> HubHashes::FindInLocalDir(const fs::path& file) {
  LC_ASSIGN_OR_RETURN(const fs::path folder, MetadataFolderOf(file.parent_path()));
  if (folder.empty()) return std::nullopt;
  const fs::path path = folder / file.filename().concat(kDownloadMetadataSuffix);
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, LocalFiles().KindOf(path));
  if (kind != FileTree::Kind::kFile) return std::nullopt;

  const absl::StatusOr<std::shared_ptr<ByteSource>> source = OpenFile(path);
  if (absl::IsResourceExhausted(source.status())) return source.status();
  if (!source.ok()) {
    warnings_.push_back(Cat(source.status().message(), "; its hash is not used"));
    return std::nullopt;
  }
  LC_ASSIGN_OR_RETURN(const std::string text, ReadWhole(*source, limits_));
  constexpr std::size_t kMaxUsedBytes = 4096;
  const std::vector<std::string_view> lines =
      LinesOf(std::string_view(text).substr(0, kMaxUsedBytes));
  double seconds = 0;
  if (lines.size() < 3 || !absl::SimpleAtod(Cat(lines[2]), &seconds)) {
    warnings_.push_back(
        Cat((*source)->name(), ": this should have a commit, a hash and a time; it is not used"));
    return std::nullopt;
  }

  std::optional<ExpectedHash> hash = HashInEtag(Cat(lines[1]), HashOrigin::kHubDownload, path);
  if (!hash) return std::nullopt;
  LC_ASSIGN_OR_RETURN(const auto modified, ModifiedAt(file));
  hash->is_older_than_file = IsModifiedSince(modified, std::chrono::duration<double>(seconds));
  hash->described = "the record of its download";
  hash->advice = "run its `hf download --local-dir` again with `--force-download`";
  return hash;
}

// Where the metadata of a folder's files is, or else empty. The folder has no links in its path.
absl::StatusOr<fs::path> HubHashes::MetadataFolderOf(const fs::path& folder) {
  if (const auto known = metadata_folders_.find(folder); known != metadata_folders_.end())
    return known->second;

  fs::path found = folder / ".cache/huggingface/download";
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, LocalFiles().KindOf(found));
  if (kind != FileTree::Kind::kFolder) {
    found.clear();
    if (folder.has_relative_path()) {
      LC_ASSIGN_OR_RETURN(found, MetadataFolderOf(folder.parent_path()));
    }
    if (!found.empty()) found /= folder.filename();
  }
  return metadata_folders_[folder] = found;
}

absl::StatusOr<std::vector<fs::path>> HubHashes::FilesUnder(const fs::path& folder) {
  LC_ASSIGN_OR_RETURN(const fs::path with_slash, RealPlaceOf(folder / ""));
  const fs::path real = with_slash.parent_path();
  std::vector<fs::path> files;
  if (SplitAtSnapshot(real)) {
    LC_RETURN_IF_ERROR(ListRecursively(folder, "", limits_, files));
    return files;
  }

  LC_ASSIGN_OR_RETURN(const fs::path metadata, MetadataFolderOf(real));
  if (metadata.empty()) return files;
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, LocalFiles().KindOf(metadata));
  if (kind == FileTree::Kind::kFolder)
    LC_RETURN_IF_ERROR(ListRecursively(metadata, "", limits_, files));
  std::erase_if(files, [](const fs::path& file) {
    return !StringOf(file).ends_with(kDownloadMetadataSuffix);
  });
  for (fs::path& file : files) file.replace_extension();
  return files;
}

}  // namespace loadcombine
