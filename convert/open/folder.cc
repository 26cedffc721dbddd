#include "convert/open/folder.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "convert/formats/gguf/gguf.h"
#include "convert/formats/shards/shards.h"
#include "core/platform/paths.h"
#include "core/platform/platform.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/names.h"
#include "serialize/model/model_files.h"

namespace loadcombine {
namespace {

bool IsShardName(const std::string& name) { return MatchesGlob("*-[0-9]*-of-[0-9]*.*", name); }

bool MatchesAnyGlob(std::initializer_list<const char*> patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const char* each) { return MatchesGlob(each, name); });
}

// What transformers, PaddleNLP, accelerate and DeepSpeed save beside the weights.
bool IsTrainerState(const std::string& name) {
  return MatchesAnyGlob({"optimizer.*", "optimizer_[0-9]*", "optimizer-[0-9]*", "scheduler.*",
                         "lr_scheduler.*", "scaler.*", "rng_state*", "random_states*",
                         "training_args.*", "trainer_state.*", "*optim_states.pt"},
                        name);
}

bool IsComponent(const std::string& name) {
  return MatchesAnyGlob(
      {"vae.*", "text_encoder.*", "text_encoder_[0-9].*", "image_encoder.*", "safety_checker.*"},
      name);
}

// A name that Hugging Face's libraries give to weights: STEM[.VARIANT].SUFFIX, or its index's.
struct WeightsName {
  std::size_t rank;  // Among the formats; the lowest is the best.
  std::string variant;
  bool is_adapter;

  static std::optional<WeightsName> Parse(const std::string& name) {
    constexpr auto kForms = std::to_array<std::pair<std::string_view, std::string_view>>({
        {"model", ".safetensors"},
        {"pytorch_model", ".bin"},
        {"model_state", ".pdparams"},
        {"diffusion_pytorch_model", ".safetensors"},
        {"diffusion_pytorch_model", ".bin"},
        {"adapter_model", ".safetensors"},
        {"adapter_model", ".bin"},
    });
    if (IsShardName(name)) return std::nullopt;
    const bool is_index = name.ends_with(".json") && name.find(".index.") != name.npos;
    for (std::size_t rank = 0; rank < kForms.size(); ++rank) {
      const auto& [stem, suffix] = kForms[rank];
      const bool has_suffix =
          is_index ? name.find(Cat(suffix, ".")) != name.npos : name.ends_with(suffix);
      if (!has_suffix || !name.starts_with(Cat(stem, "."))) continue;

      // An index has had its variant in three places over time.
      return WeightsName{2 * rank + (is_index ? 1 : 0),
                         absl::StrReplaceAll(name.substr(stem.size()),
                                             {{Cat(suffix), ""}, {".index", ""}, {".json", ""}}),
                         stem == "adapter_model"};
    }
    return std::nullopt;
  }
};

std::vector<std::string> ExportsAmong(const std::vector<std::string>& names) {
  std::set<std::string> exports;
  for (const std::string& name : names) {
    if (ExportFormatOf(name) != nullptr && !name.starts_with('.'))
      exports.insert(GgufPartNamedLike(name, 0).value_or(name));
  }
  return {exports.begin(), exports.end()};
}

// A set of files that includes all the `checkpoints` but for exports. Both lists are sorted.
std::optional<FolderCheckpoint> FindSetOfFiles(const std::filesystem::path& folder,
                                               const std::vector<std::string>& names,
                                               std::vector<std::string> checkpoints) {
  const std::string passed_over = ListPassedOver(ExportsAmong(names), "");
  std::erase_if(checkpoints, ExportFormatOf);
  for (const Format& format : AllFormats()) {
    if (format.find_set == nullptr) continue;
    std::vector<std::string> set = format.find_set(names);
    if (set.empty()) continue;
    const std::filesystem::path path = folder / set[0];
    std::ranges::sort(set);
    if (std::ranges::includes(set, checkpoints))
      return FolderCheckpoint{path, passed_over, &format};
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> UsualCheckpointFiles() {
  std::vector<std::string> files;
  for (const std::string usual : {"model.safetensors", "pytorch_model.bin", "model_state.pdparams",
                                  "diffusion_pytorch_model.safetensors"})
    files.insert(files.end(), {usual, usual + kShardIndexSuffix});
  return files;
}

bool IsUsualCheckpoint(const std::string& name) {
  return std::ranges::count(UsualCheckpointFiles(), name) > 0;
}

std::vector<std::string> CheckpointsAmong(std::vector<std::string> names) {
  std::sort(names.begin(), names.end());
  for (const std::string& usual : UsualCheckpointFiles()) {
    if (std::binary_search(names.begin(), names.end(), usual)) return {usual};
  }

  // The best format of each variant, and the variants only if the plain weights are not there.
  std::map<std::pair<bool, std::string>, std::size_t> best;
  for (const std::string& name : names) {
    const std::optional<WeightsName> parsed = WeightsName::Parse(name);
    if (!parsed) continue;
    std::size_t& rank =
        best.try_emplace({parsed->is_adapter, parsed->variant}, SIZE_MAX).first->second;
    rank = std::min(rank, parsed->rank);
  }

  const std::vector<std::string> exports = ExportsAmong(names);
  std::erase_if(names, [&](const std::string& name) {
    if (const std::optional<WeightsName> parsed = WeightsName::Parse(name)) {
      return best.at({parsed->is_adapter, parsed->variant}) < parsed->rank ||
             (!parsed->variant.empty() && best.contains({parsed->is_adapter, ""}));
    }
    return !HasCheckpointName(name) || IsShardName(name) || IsTrainerState(name) ||
           name.starts_with('.');
  });
  return names.empty() ? exports : names;
}

bool IsVariantOrComponent(const std::string& name) {
  const std::optional<WeightsName> parsed = WeightsName::Parse(name);
  return parsed ? !parsed->variant.empty() : IsComponent(name);
}

bool AreSameWeights(const std::string& one, const std::string& other) {
  const std::optional<WeightsName> a = WeightsName::Parse(one), b = WeightsName::Parse(other);
  return a && b && a->is_adapter == b->is_adapter && a->variant == b->variant;
}

std::string ListPassedOver(const std::vector<std::string>& names, const std::string& chosen) {
  constexpr std::size_t kMaxListed = 4;
  if (IsUsualCheckpoint(chosen)) return "";
  const std::filesystem::path stem = std::filesystem::path(chosen).stem();
  std::vector<std::string> passed_over;
  for (const std::string& name : names) {
    const ForeignSuffix* foreign = ForeignSuffixOf(name);
    std::string kind(foreign != nullptr ? foreign->weights : "");
    if (const Format* format = ExportFormatOf(name); format && !ExportFormatOf(chosen))
      kind = absl::AsciiStrToUpper(Cat(format->name));
    if (chosen.empty() && HasCheckpointName(name) && IsTrainerState(name))
      kind = "a trainer's state";
    if (!kind.empty() && !name.starts_with('.') && std::filesystem::path(name).stem() != stem)
      passed_over.push_back(Cat(name, " (", kind, ")"));
  }
  return ListOfNames(passed_over, kMaxListed);
}

absl::StatusOr<FolderCheckpoint> FindCheckpointIn(const std::filesystem::path& folder,
                                                  const FileTree& files) {
  absl::StatusOr<std::vector<std::string>> names = files.List(folder);
  LC_RETURN_IF_ERROR(Annotate(Printable(StringOf(folder)), names.status()));
  if (std::ranges::any_of(*names, HasParameterName)) return FolderCheckpoint();
  std::sort(names->begin(), names->end());

  const std::vector<std::string> found = CheckpointsAmong(*names);
  if (found.size() != 1 || ExportFormatOf(found[0]) != nullptr) {
    if (std::optional<FolderCheckpoint> set = FindSetOfFiles(folder, *names, found)) return *set;
  }
  if (found.size() > 1) {
    std::vector<std::filesystem::path> paths;
    for (const std::string& name : found) paths.push_back(folder / name);
    return SeveralFound(folder, paths);
  }
  const std::string chosen = found.empty() ? "" : found[0];
  if (IsUsualCheckpoint(chosen)) return FolderCheckpoint{folder / chosen, ""};

  const auto is_weights_shard = [](const std::string& name) {
    return IsShardName(name) && !IsTrainerState(name) && !GgufPartNamedLike(name, 0);
  };
  if (!chosen.ends_with(".json") && std::ranges::any_of(*names, is_weights_shard)) {
    return Missing(Printable(StringOf(folder)), ": the folder has shards but not their *",
                   kShardIndexSuffix, "; the download may be incomplete");
  }

  std::string passed_over = ListPassedOver(*names, chosen);
  if (chosen.empty()) return FolderCheckpoint{std::nullopt, std::move(passed_over)};
  return FolderCheckpoint{folder / chosen, std::move(passed_over)};
}

}  // namespace loadcombine
