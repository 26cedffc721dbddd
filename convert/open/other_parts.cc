#include "convert/open/other_parts.h"

#include <algorithm>

#include "convert/formats/distributed/distributed.h"
#include "convert/formats/omissions.h"
#include "convert/formats/shards/shards.h"
#include "core/platform/paths.h"
#include "core/platform/platform.h"
#include "serialize/diagnosis/names.h"
#include "serialize/io/file_type.h"

namespace loadcombine {
namespace {

absl::StatusOr<bool> IsAnyBeside(const InputFile& file, const std::vector<std::string>& names) {
  if (!file.directory) return false;
  const Directory& directory = *file.directory;
  for (const std::string& name : names) {
    LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, directory.tree->KindOf(directory.path / name));
    if (kind == FileTree::Kind::kFile) return true;
  }
  return false;
}

// Each rank of a distributed checkpoint writes a whole file of its own. These would lie beside it:
// another rank's file, or Paddle's "0.metadata".
std::vector<std::string> FilesOfOtherRanks(const std::filesystem::path& path) {
  std::vector<std::string> names;
  const std::string name = StringOf(path.filename());
  for (const std::string_view marker : {".tp", "_tp", "mp_rank_", "consolidated."}) {
    const std::size_t at = name.find(marker);
    if (at == name.npos) continue;
    const std::size_t digits = at + marker.size();
    if (!MatchesGlob("[0-9][0-9]*", name.substr(digits))) continue;
    names.emplace_back(name).replace(digits, 2, name.compare(digits, 2, "00") == 0 ? "01" : "00");
  }

  const std::string stem = StringOf(path.stem());
  const std::size_t separator = stem.find('_');
  if (separator != stem.npos && stem.find_first_not_of("0123456789_") == stem.npos)
    names.push_back(stem.substr(separator + 1) + ".metadata");
  return names;
}

}  // namespace

absl::Status OmitOtherParts(const InputFile& file, std::vector<Omission>& omitted) {
  if (file.stands_for_folder) return absl::OkStatus();
  const std::filesystem::path path = PathInNameOf(*file.source);

  // Programs read a whole set one shard at a time, so only a shard on its own is warned of. A GGUF
  // file says itself whether it is one.
  const auto neighbours = NeighbouringShards(StringOf(path.filename()));
  if (!neighbours.empty() && !StartsLikeGguf(file.head)) {
    LC_ASSIGN_OR_RETURN(const bool is_in_set, IsAnyBeside(file, neighbours));
    omitted.push_back({"the rest of the model", std::string(kOneOfSeveralShards), is_in_set,
                       file.source->name()});
  }

  if (std::ranges::count(omitted, kOneOfSeveralRanks, &Omission::reason) > 0)
    return absl::OkStatus();
  LC_ASSIGN_OR_RETURN(const bool is_among_ranks, IsAnyBeside(file, FilesOfOtherRanks(path)));
  if (is_among_ranks || path.extension() == ".distcp" ||
      HasSafetensorsPieceName(StringOf(path.filename())))
    omitted.emplace_back(OmittedRanks()).file = file.source->name();
  return absl::OkStatus();
}

}  // namespace loadcombine
