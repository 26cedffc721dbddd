// Where a model's files are looked for: the disk, or an archive or a store that stands in for it.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <memory>
#include <vector>

#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {

// Used on the calling thread only. The sources that it opens must not need it to stay alive.
class FileTree {
 public:
  enum class Kind : std::uint8_t { kAbsent, kFile, kFolder, kOther };

  virtual ~FileTree() = default;

  // An error, which names the path, if there is no telling: a program must not be taken to be
  // absent.
  virtual absl::StatusOr<Kind> KindOf(const std::filesystem::path& path) const = 0;

  // The names in a folder, without the folder.
  virtual absl::StatusOr<std::vector<std::string>> List(
      const std::filesystem::path& folder) const = 0;

  // Errors name the path.
  virtual absl::StatusOr<std::shared_ptr<ByteSource>> Open(
      const std::filesystem::path& path) const = 0;

  // For one of very many files, which should hold no descriptor between reads.
  virtual absl::StatusOr<std::shared_ptr<ByteSource>> OpenBriefly(
      const std::filesystem::path& path) const {
    return Open(path);
  }
};

// The machine's own files, with "-" for standard input.
const FileTree& LocalFiles();

}  // namespace loadcombine
