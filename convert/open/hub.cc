#include "convert/open/hub.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "convert/formats/format.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/memory_source.h"
#include "serialize/model/model_files.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

// Such a name is safe in a path and in a shell.
bool IsPlainPath(const std::string& name) {
  return StaysInFolder(name) && !name.starts_with('-') && !name.starts_with('.') &&
         std::all_of(name.begin(), name.end(), [](char c) {
           return absl::ascii_isalnum(c) ||
                  std::string_view("-_./+=").find(c) != std::string_view::npos;
         });
}

bool IsValid(const HubName& name) {
  const std::string& repository = name.repository;
  return IsPlainPath(repository) && std::count(repository.begin(), repository.end(), '/') <= 1 &&
         !repository.ends_with('/') && repository.find("--") == std::string::npos &&
         IsPlainPath(name.revision) && (name.file.empty() || IsPlainPath(name.file));
}

bool IsCommit(std::string_view text) {
  return text.size() == 40 && std::all_of(text.begin(), text.end(), absl::ascii_isxdigit);
}

bool LooksLikePath(const fs::path& repository) {
  const auto exists = [](const fs::path& path) {
    return LocalFiles().KindOf(path).value_or(FileTree::Kind::kOther) != FileTree::Kind::kAbsent;
  };
  return exists(*repository.begin()) || HasModelFileName(repository) ||
         HasKnownSuffix(repository) || repository.extension() == ".bin";
}

std::string GetEnv(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Nothing if the revision is not in the cache.
absl::StatusOr<std::optional<std::string>> CommitOf(const fs::path& folder,
                                                    const std::string& revision) {
  if (IsCommit(revision)) return absl::AsciiStrToLower(revision);
  const fs::path path = folder / "refs" / revision;
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, LocalFiles().KindOf(path));
  if (kind != FileTree::Kind::kFile) return std::nullopt;
  LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> file, OpenFile(path));
  LC_ASSIGN_OR_RETURN(std::string commit, ReadWhole(file, Limits()));
  absl::StripAsciiWhitespace(&commit);
  if (IsCommit(commit)) return commit;
  return DataLoss(file->name(), ": this should hold a commit's 40 digits; the cache is damaged");
}

}  // namespace

std::optional<HubName> ParseHubName(std::string_view text) {
  const bool is_marked = text.starts_with("hf:");
  using Halves = std::pair<std::string, std::string>;
  const auto [versioned, file] =
      Halves(absl::StrSplit(std::string(text.substr(is_marked ? 3 : 0)), absl::MaxSplits(':', 1)));
  const auto [repository, revision] = Halves(absl::StrSplit(versioned, absl::MaxSplits('@', 1)));
  const HubName name{repository, versioned == repository ? "main" : revision, file};
  if (!IsValid(name) || (!is_marked && LooksLikePath(repository))) return std::nullopt;
  return name;
}

fs::path HubCacheFolder() {
  constexpr auto kRoots = std::to_array<std::pair<const char*, const char*>>({
      {"HF_HUB_CACHE", ""},
      {"HUGGINGFACE_HUB_CACHE", ""},
      {"HF_HOME", "/hub"},
      {"XDG_CACHE_HOME", "/huggingface/hub"},
  });
  for (const auto& [variable, rest] : kRoots) {
    std::string root = GetEnv(variable);
    if (root == "~" || root.starts_with("~/")) root.replace(0, 1, GetEnv("HOME"));
    if (!root.empty()) return root + rest;
  }
  return GetEnv("HOME") + "/.cache/huggingface/hub";
}

absl::StatusOr<fs::path> FindInHubCache(const HubName& name) {
  return WithoutExceptions([&]() -> absl::StatusOr<fs::path> {
    if (!IsValid(name))
      return InvalidArgument("\"", Printable(name.repository),
                             "\" and its revision and file are not a valid hub name");
    const fs::path folder =
        HubCacheFolder() / ("models--" + absl::StrReplaceAll(name.repository, {{"/", "--"}}));
    LC_ASSIGN_OR_RETURN(const std::optional<std::string> commit, CommitOf(folder, name.revision));
    fs::path path = commit ? folder / "snapshots" / *commit : folder / "refs" / name.revision;
    if (commit) {
      if (!name.file.empty()) path /= name.file;
      LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, LocalFiles().KindOf(path));
      if (kind != FileTree::Kind::kAbsent) return path;
    }
    return Missing("the Hugging Face cache has no ", Printable(path.native()),
                   "; to download it, run `", DownloadCommand(name), "`");
  });
}

std::string DownloadCommand(const HubName& name) {
  return Cat("hf download ", name.repository,
             HasCheckpointName(name.file) && !name.file.ends_with(".json") ? " " + name.file : "",
             name.revision == "main" ? "" : " --revision " + name.revision);
}

absl::Status WithDownloadAdvice(const HubName& name, const absl::Status& status) {
  if (!IsMissing(status)) return status;
  return Missing(status.message(), "; to download the rest, run `", DownloadCommand(name), "`");
}

}  // namespace loadcombine
