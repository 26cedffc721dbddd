#include "convert/open/folder.h"

#include <algorithm>

#include "convert/formats/shards/shards.h"
#include "core/platform/platform.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/model/model_files.h"

namespace loadcombine {
namespace {

bool IsShardName(const std::string& name) { return MatchesGlob("*-[0-9]*-of-[0-9]*.*", name); }

// What transformers' Trainer saves beside the weights.
bool IsTrainerState(const std::string& name) {
  return name == "optimizer.pt" || name == "scheduler.pt" || name == "scaler.pt" ||
         name.starts_with("rng_state");
}

}  // namespace

absl::StatusOr<std::optional<std::filesystem::path>> FindCheckpointIn(
    const std::filesystem::path& folder, const FileTree& files) {
  absl::StatusOr<std::vector<std::string>> names = files.List(folder);
  LC_RETURN_IF_ERROR(Annotate(Printable(folder.native()), names.status()));
  if (std::any_of(names->begin(), names->end(), HasParameterName)) return std::nullopt;

  std::sort(names->begin(), names->end());
  for (const std::string usual : kUsualCheckpointNames) {
    for (const std::string& name : {usual, usual + kShardIndexSuffix}) {
      if (std::binary_search(names->begin(), names->end(), name)) return folder / name;
    }
  }

  std::vector<std::filesystem::path> found;
  bool has_shards = false;
  for (const std::string& name : *names) {
    has_shards |= IsShardName(name);
    if (HasCheckpointName(name) && !IsShardName(name) && !IsTrainerState(name) &&
        !name.starts_with('.'))
      found.push_back(folder / name);
  }

  if (found.size() > 1) return SeveralFound(folder, found);
  if (found.size() == 1 && (!has_shards || found[0].native().ends_with(kShardIndexSuffix)))
    return found[0];
  if (!has_shards) return std::nullopt;
  return Missing(Printable(folder.native()), ": the folder has shards but not their *",
                 kShardIndexSuffix, "; the download may be incomplete");
}

}  // namespace loadcombine
