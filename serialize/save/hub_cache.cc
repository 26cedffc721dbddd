#include "serialize/save/hub_cache.h"

#include <algorithm>
#include <array>

#include "core/platform/paths.h"
#include "core/platform/publisher.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/atomic_file.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

enum class CachePart : std::uint8_t { kNone, kSnapshots, kBlobs };

bool IsRepositoryFolder(std::string_view name) {
  constexpr std::array kPrefixes = {"models--", "datasets--", "spaces--", "kernels--"};
  return std::ranges::any_of(kPrefixes, [&](const char* each) { return name.starts_with(each); });
}

// By the names of the folders alone. A repository's refs count as its snapshots.
CachePart PartByName(const fs::path& path) {
  bool is_in_repository = false;
  for (const fs::path& folder : path.parent_path()) {
    const std::string& name = StringOf(folder);
    if (is_in_repository && name == "blobs") return CachePart::kBlobs;
    if (is_in_repository && (name == "snapshots" || name == "refs" || name == ".no_exist"))
      return CachePart::kSnapshots;
    is_in_repository = IsRepositoryFolder(name);
  }
  return CachePart::kNone;
}

// Blobs that repositories share lie beside those, in "blobs" or a subfolder of it. A repository
// that was copied under another name still has its "snapshots", whose files are links.
absl::StatusOr<bool> IsBlobByNeighbours(const fs::path& file, bool is_linked_to) {
  fs::path store = file.parent_path();
  if (store.filename() != "blobs") store = store.parent_path();
  if (store.filename() != "blobs") return false;

  const absl::StatusOr<std::vector<std::string>> names = ListFolder(store.parent_path());
  if (absl::IsResourceExhausted(names.status())) return names.status();
  return names.ok() && std::ranges::any_of(*names, [&](const std::string& name) {
           return IsRepositoryFolder(name) || (is_linked_to && name == "snapshots");
         });
}

absl::StatusOr<bool> HoldsSymbolicLink(const fs::path& folder) {
  LC_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(folder));
  for (const std::string& name : names) {
    LC_ASSIGN_OR_RETURN(const std::vector<fs::path> chain, LinkChain(folder / name));
    if (chain.size() > 1) return true;
    LC_ASSIGN_OR_RETURN(const PathKind kind, KindOfPath(folder / name));
    if (kind != PathKind::kFolder) continue;
    LC_ASSIGN_OR_RETURN(const bool holds_link, HoldsSymbolicLink(folder / name));
    if (holds_link) return true;
  }
  return false;
}

// The hub's files in a snapshot are all links or, where links cannot be made, all copies. So a file
// among links is the user's own.
absl::StatusOr<bool> IsAmongSnapshotLinks(const fs::path& file) {
  for (fs::path folder = file.parent_path(); folder.has_relative_path();
       folder = folder.parent_path()) {
    const fs::path above = folder.parent_path();
    if (above.filename() == "snapshots" &&
        IsRepositoryFolder(StringOf(above.parent_path().filename())))
      return HoldsSymbolicLink(folder);
  }
  return false;
}

}  // namespace

absl::Status CheckOutsideHubCache(const fs::path& path, const WarningHandler& warn) {
  if (path == kStandardOutput) return absl::OkStatus();
  LC_ASSIGN_OR_RETURN(const std::vector<fs::path> chain, LinkChain(path));

  // A link among the folders may lead into a cache, or out of one to another disk.
  CachePart last = CachePart::kNone;
  bool passes_through = false;
  fs::path file;
  for (const fs::path& name : chain) {
    passes_through |= last != CachePart::kNone;
    LC_ASSIGN_OR_RETURN(file, WithFoldersResolved(name));
    last = std::max(PartByName(name.lexically_normal()), PartByName(file));
  }

  LC_ASSIGN_OR_RETURN(const bool is_blob, IsBlobByNeighbours(file, chain.size() > 1));
  if (!passes_through && !is_blob && last == CachePart::kNone) return absl::OkStatus();

  LC_ASSIGN_OR_RETURN(const PathKind kind, KindOfPath(file));
  bool is_refused = passes_through || last == CachePart::kBlobs;
  if (!is_refused && kind != PathKind::kAbsent) {
    LC_ASSIGN_OR_RETURN(const bool is_own, IsAmongSnapshotLinks(file));
    is_refused = !is_own;
  }
  if (is_refused) {
    return InvalidArgument(
        "this leads into a Hugging Face cache, whose files must not change; write elsewhere");
  }
  if (!warn) return absl::OkStatus();
  return warn(Cat(Printable(StringOf(path)),
                  ": this adds a file to a Hugging Face cache, where it will pass for the hub's"));
}

}  // namespace loadcombine
