// Verifies a model's files against the hashes that exist for them, as any kind of load reads them.
//
//   HashChecker checker({.covers_folder = false});
//   const Model model = checker.Open("org/name").value();
//   absl::StatusOr<Loaded> loaded;
//   const auto load = [&] { return (loaded = Load(model)).status(); };
//   const absl::StatusOr<HashReport> report = checker.Check(load);
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loadcombine/convert/nested.h"
#include "loadcombine/serialize/load.h"

namespace loadcombine {

// Git's two hash a file's size before its bytes, as `git hash-object` does.
enum class HashAlgorithm : std::uint8_t { kSha256, kSha1, kGitSha1, kGitSha256 };

enum class HashOrigin : std::uint8_t {
  kHubCache,     // A blob's name in the Hugging Face cache, or the cache's listing of a commit.
  kHubDownload,  // The metadata that `hf download --local-dir` leaves.
  kSumsFile,     // SHA256SUMS, FILE.sha256, or HashOptions::sums.
  kLfsPointer,
};

// A mismatch that shows damage is an error, and so is not among these.
enum class HashStatus : std::uint8_t {
  kMatched,
  kNoHash,
  kOutdated,    // It differs from a hash that was only found, and may have been changed on purpose.
  kUnreadable,  // The model does not need it, and it is missing or will not open.
};

// "sha256", "sha1", "git-sha1" or "git-sha256".
std::string_view NameOf(HashAlgorithm algorithm);
// "hub_cache", "hub_download", "sums_file" or "lfs_pointer".
std::string_view NameOf(HashOrigin origin);
// "matched", "no_hash", "outdated" or "unreadable".
std::string_view NameOf(HashStatus status);

struct HashComparison {
  HashOrigin origin;
  std::filesystem::path origin_file;  // The blob, the metadata, the list or the pointer.
  HashAlgorithm algorithm;
  std::string expected;  // Both are lower-case hexadecimal digits.
  std::string actual;
};

struct FileHash {
  std::filesystem::path file;
  HashStatus status;
  std::optional<HashComparison> comparison;  // For kMatched and kOutdated.
};

struct HashReport {
  // The model's files, and then the folder's others. A file is listed once for each of its hashes.
  std::vector<FileHash> files;
  bool covers_weights = false;        // Each file that holds tensors has matched a hash.
  std::vector<std::string> warnings;  // Safe to print.
  // For a load to warn of: which files with tensors have neither a hash nor an indexed file's
  // checksums. Safe to print.
  std::optional<std::string> no_hash_warning;
};

struct HashOptions {
  // On the local disk: a list in the form of sha256sum, a Git LFS pointer, or a folder of pointers.
  // A mismatch with it is always an error, and so is a list that has none of the weights.
  std::optional<std::filesystem::path> sums;
  // If a folder or a hub repository is named, also verify its other files that have a hash.
  bool covers_folder = true;
  // The most threads that hash what no load has read. 0 chooses by the CPUs.
  std::size_t threads = 0;
};

// Serves one model at a time, and one thread. docs/guides/verifying.md says where hashes are looked
// for.
class HashChecker {
 public:
  explicit HashChecker(HashOptions options = {});
  HashChecker(HashChecker&& other) noexcept;
  HashChecker& operator=(HashChecker&& other) noexcept;
  ~HashChecker();

  // As OpenAnyModel and OpenNested. The result's files are hashed as they are read, so fork only
  // after Check. If the model does not open, the files are hashed to see whether they are damaged.
  absl::StatusOr<Model> Open(const std::filesystem::path& path, const OpenOptions& options = {},
                             const FileTree& files = LocalFiles());
  absl::StatusOr<Model> Open(const std::shared_ptr<ByteSource>& source,
                             const OpenOptions& options = {});
  absl::StatusOr<NestedModel> OpenNested(const std::filesystem::path& path,
                                         const OpenOptions& options = {},
                                         const FileTree& files = LocalFiles());
  absl::StatusOr<NestedModel> OpenNested(const std::shared_ptr<ByteSource>& source,
                                         const OpenOptions& options = {});

  // Calls `read`, if there is one, hashes all that has not been read by then, and compares. That
  // uses up a pipe which has a hash. `progress` is for the second step, and is as in LoadOptions.
  //
  // DataLoss for a mismatch, with the file, both hashes and what to do; discard what was loaded. A
  // failure of `read` that damage could explain is returned with what the hashes show.
  absl::StatusOr<HashReport> Check(const std::function<absl::Status()>& read = nullptr,
                                   const std::function<bool(const Progress&)>& progress = nullptr);

  // In bytes of the files that have a hash.
  Progress progress() const;

 private:
  class Impl;

  absl::StatusOr<NestedModel> OpenEither(const std::filesystem::path& path,
                                         const std::shared_ptr<ByteSource>& source,
                                         const OpenOptions& options, const FileTree& files,
                                         bool keeps_structure);

  HashOptions options_;
  std::unique_ptr<Impl> impl_;  // Null until a model is open.
};

}  // namespace loadcombine
