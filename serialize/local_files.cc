#include <unistd.h>

#include "core/status.h"
#include "loadcombine/serialize/file_tree.h"
#include "serialize/file_source.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

class Disk final : public FileTree {
 public:
  // For a path that cannot be examined, opening it reports the reason.
  Kind KindOf(const fs::path& path) const override {
    if (path == "-") return Kind::kOther;
    std::error_code ignored;
    const fs::file_type type = fs::status(path, ignored).type();
    if (type == fs::file_type::not_found) return Kind::kAbsent;
    if (type == fs::file_type::directory) return Kind::kFolder;
    return type == fs::file_type::regular ? Kind::kFile : Kind::kOther;
  }

  absl::StatusOr<std::vector<std::string>> List(const fs::path& folder) const override {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::directory_iterator entry(folder.empty() ? "." : folder, error), end;
         !error && entry != end; entry.increment(error)) {
      names.push_back(entry->path().filename());
    }
    if (error) return SystemError(error.value(), "cannot list the folder");
    return names;
  }

  absl::StatusOr<std::shared_ptr<ByteSource>> Open(const fs::path& path) const override {
    return path == "-" ? OpenDescriptor(STDIN_FILENO, "<stdin>") : OpenFile(path);
  }

  absl::StatusOr<std::shared_ptr<ByteSource>> OpenBriefly(const fs::path& path) const override {
    return OpenFileBriefly(path);
  }
};

}  // namespace

const FileTree& LocalFiles() {
  static const Disk& disk = *new Disk;  // Usable from static destructors.
  return disk;
}

}  // namespace loadcombine
