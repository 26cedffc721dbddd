// Finds models in the cache that Hugging Face's libraries keep. Nothing is downloaded.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace loadcombine {

struct HubName {
  std::string repository;         // Such as "google-bert/bert-base-uncased".
  std::string revision = "main";  // A branch, a tag, or all 40 digits of a commit.
  std::string file;               // A file or folder in the repository. Empty for its top.
};

// From "[hf:]org/name[@revision][:file]". Without "hf:", nothing for what looks like a path: one
// that starts with a file or folder that exists, or has a model file's suffix.
std::optional<HubName> ParseHubName(std::string_view text);

// By the first that is set of HF_HUB_CACHE, HUGGINGFACE_HUB_CACHE, HF_HOME, XDG_CACHE_HOME and
// HOME.
std::filesystem::path HubCacheFolder();

// The file or folder in the cache. An error says where it was looked for and how to download it.
absl::StatusOr<std::filesystem::path> FindInHubCache(const HubName& name);

// The shell command that would download it.
std::string DownloadCommand(const HubName& name);

// Adds that command to the error for a missing file. Any other status stays as it is.
absl::Status WithDownloadAdvice(const HubName& name, const absl::Status& status);

}  // namespace loadcombine
