// Where a model's files are looked for: the disk, or an archive or a store that stands in for it.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {

struct UpcomingFiles;  // Private to the library.

// Used on the calling thread only, unless it is_thread_safe(). The sources that it opens must not
// need it to stay alive.
class FileTree {
 public:
  enum class Kind : std::uint8_t { kAbsent, kFile, kFolder, kOther };

  virtual ~FileTree() = default;

  // If the kind cannot be determined, return an error that names the path. With kAbsent, a model
  // could be opened without its program.
  virtual absl::StatusOr<Kind> KindOf(const std::filesystem::path& path) const = 0;

  // The names in a folder, without the folder.
  virtual absl::StatusOr<std::vector<std::string>> List(
      const std::filesystem::path& folder) const = 0;

  // Errors name the path. Give ErrorKind::kMissing if the file does not exist.
  virtual absl::StatusOr<std::shared_ptr<ByteSource>> Open(
      const std::filesystem::path& path) const = 0;

  // Like Open, for one of very many files: the source should hold no descriptor between reads.
  virtual absl::StatusOr<std::shared_ptr<ByteSource>> OpenBriefly(
      const std::filesystem::path& path) const {
    return Open(path);
  }

  // True if its paths are paths of this machine. A wrapper around LocalFiles() should return true.
  virtual bool is_local() const { return false; }

  // True if several threads may call it at once. Many remote files are then opened in parallel.
  virtual bool is_thread_safe() const { return false; }

  // A hint that passes between the library's own trees. No other tree needs to override it.
  virtual void WillOpen(const UpcomingFiles& /*files*/) const {}
};

// The machine's own files, with "-" for standard input. It is thread-safe and never destroyed.
const FileTree& LocalFiles();

}  // namespace loadcombine
