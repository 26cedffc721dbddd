#include "convert/open/hub.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>

#include "convert/formats/format.h"
#include "convert/formats/gguf/gguf.h"
#include "core/platform/paths.h"
#include "core/platform/platform.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/memory_source.h"
#include "serialize/model/model_files.h"
#include "vocab/utf8.h"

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

// Files and branches may have spaces, and letters of any script.
bool IsPathInRepository(const std::string& name) {
  return StaysInFolder(name) && name != "." && !name.starts_with('-') && !FindInvalidUtf8(name) &&
         std::ranges::none_of(name, [](char c) { return absl::ascii_iscntrl(c) || c == '\\'; });
}

std::string ShellWord(const std::string& word) {
  if (IsPlainPath(word)) return word;
  return Cat("'", absl::StrReplaceAll(Printable(word), {{"'", R"('\'')"}}), "'");
}

// The arguments that fetch a file's model, or none for the whole repository. A repository of
// exports holds the model many times over, so that is the last resort, for external data of any
// name.
std::string FilesToDownload(const std::string& file, bool is_cached) {
  if (GgufPartNamedLike(file, 0))
    return " --include " +
           ShellWord(file.substr(0, file.rfind('-', file.rfind("-of-") - 1)) + "-*");
  const bool stands_alone = HasCheckpointName(file) && !file.ends_with(".json");
  return stands_alone || (ExportFormatOf(file) != nullptr && !is_cached) ? " " + ShellWord(file)
                                                                         : "";
}

std::string DownloadCommand(const HubName& name, bool is_cached = false) {
  return Cat("hf download ", name.repository, FilesToDownload(name.file, is_cached),
             name.revision == "main" ? "" : " --revision " + ShellWord(name.revision));
}

bool IsValid(const HubName& name) {
  const std::string& repository = name.repository;
  return IsPlainPath(repository) && std::count(repository.begin(), repository.end(), '/') <= 1 &&
         !repository.ends_with('/') && repository.find("--") == std::string::npos &&
         IsPathInRepository(name.revision) && (name.file.empty() || IsPathInRepository(name.file));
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

// As huggingface_hub does with Python's expanduser and expandvars: a leading ~, $NAME and ${NAME}.
// A variable that is not set stays as it is written.
std::string ExpandPath(std::string path) {
  if (path.starts_with('~') && *fs::path(path).begin() == "~") path.replace(0, 1, HomeFolder());
  for (std::size_t at = 0; (at = path.find('$', at)) != path.npos;) {
    const bool has_braces = path[at + 1] == '{';
    const std::size_t begin = at + (has_braces ? 2 : 1);
    std::size_t end = begin;
    while (absl::ascii_isalnum(path[end]) || path[end] == '_') ++end;

    const auto value = FindEnvironmentVariable(path.substr(begin, end - begin));
    if (!value || (has_braces && path[end] != '}')) {
      at = end;
      continue;
    }
    path.replace(at, end + (has_braces ? 1 : 0) - at, *value);
    at += value->size();
  }
  return path;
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
  if (fs::path(text).has_root_name()) return std::nullopt;  // A drive, as in C:models.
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
    const std::string root = ExpandPath(FindEnvironmentVariable(variable).value_or(""));
    if (!root.empty()) return root + rest;
  }
  return HomeFolder() + "/.cache/huggingface/hub";
}

absl::StatusOr<HubCacheEntry> FindInHubCache(const HubName& name) {
  return WithoutExceptions([&]() -> absl::StatusOr<HubCacheEntry> {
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
      if (kind != FileTree::Kind::kAbsent)
        return HubCacheEntry{name, folder, *commit, path, kind == FileTree::Kind::kFolder};
    }
    return Missing("the Hugging Face cache has no ", Printable(StringOf(path)),
                   "; to download it, run `", DownloadCommand(name), "`");
  });
}

std::string DownloadAdvice(const HubName& name) {
  return Cat("to download the rest, run `", DownloadCommand(name, /*is_cached=*/true), "`");
}

std::string ForcedDownloadCommand(const HubName& name, const fs::path& cache) {
  const bool is_default = IsSameFile(cache, HubCacheFolder());
  return Cat("hf download ", ShellWord(name.repository), " ", ShellWord(name.file), " --revision ",
             ShellWord(name.revision),
             is_default ? "" : " --cache-dir " + ShellWord(StringOf(cache)), " --force-download");
}

absl::Status WithDownloadAdvice(const HubName& name, const absl::Status& status) {
  if (!IsMissing(status)) return status;
  return Missing(status.message(), "; ", DownloadAdvice(name));
}

}  // namespace loadcombine
