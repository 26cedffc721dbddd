#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "core/status.h"
#include "loadcombine/serialize/file_tree.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/file_source.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

class Disk final : public FileTree {
 public:
  absl::StatusOr<Kind> KindOf(const fs::path& path) const override {
    if (path == "-") return Kind::kOther;
    if (struct stat info{}; stat(path.c_str(), &info) == 0) {
      return S_ISDIR(info.st_mode)   ? Kind::kFolder
             : S_ISREG(info.st_mode) ? Kind::kFile
                                     : Kind::kOther;
    }
    const int error = errno;
    if (error == ENOENT || error == ENOTDIR || error == ENAMETOOLONG) return Kind::kAbsent;
    // Something is there. If it turns out to be needed, opening it gives the reason.
    if (error == EACCES || error == ELOOP) return Kind::kFile;
    return Annotate(Printable(path.native()), SystemError(error, "cannot open"));
  }

  // Not by std::filesystem, whose iterator ends the process if an allocation fails.
  absl::StatusOr<std::vector<std::string>> List(const fs::path& folder) const override {
    const auto close = [](DIR* open) { closedir(open); };
    const std::unique_ptr<DIR, decltype(close)> entries(
        opendir(folder.empty() ? "." : folder.c_str()));
    std::vector<std::string> names;
    while (entries != nullptr) {
      errno = 0;
      const dirent* entry = readdir(entries.get());
      if (entry == nullptr) break;
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") names.emplace_back(name);
    }
    if (errno != 0) return SystemError(errno, "cannot list the folder");
    return names;
  }

  absl::StatusOr<std::shared_ptr<ByteSource>> Open(const fs::path& path) const override {
    return path == "-" ? OpenDescriptor(STDIN_FILENO, "<stdin>") : OpenFile(path);
  }

  absl::StatusOr<std::shared_ptr<ByteSource>> OpenBriefly(const fs::path& path) const override {
    return OpenFileBriefly(path);
  }

  bool is_local() const override { return true; }
};

}  // namespace

const FileTree& LocalFiles() {
  static const Disk& disk = *new Disk;  // Usable from static destructors.
  return disk;
}

}  // namespace loadcombine
