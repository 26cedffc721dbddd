// What is at a path.
#include <dirent.h>
#include <sys/stat.h>

#include <cerrno>
#include <memory>

#include "core/platform/file_descriptor.h"
#include "core/platform/platform.h"
#include "core/platform/unix/back_end.h"
#include "core/status.h"

namespace loadcombine {
namespace {

PathKind KindIn(const struct stat& info) {
  if (S_ISDIR(info.st_mode)) return PathKind::kFolder;
  return S_ISREG(info.st_mode) ? PathKind::kFile : PathKind::kOther;
}

#ifdef __APPLE__  // It lacks POSIX.1-2008's names.
constexpr auto kModifiedTime = &stat::st_mtimespec;
constexpr auto kChangedTime = &stat::st_ctimespec;
#else
constexpr auto kModifiedTime = &stat::st_mtim;
constexpr auto kChangedTime = &stat::st_ctim;
#endif

FileInfo FileInfoFrom(const struct stat& info) {
  return {.kind = KindIn(info),
          .size = static_cast<std::uint64_t>(info.st_size),
          .identity = {static_cast<std::uint64_t>(info.st_dev), info.st_ino},
          .attributes = {info.st_nlink, info.st_mode, info.st_uid, info.st_gid},
          .modified = NanosecondsOf(info.*kModifiedTime),
          .changed = NanosecondsOf(info.*kChangedTime)};
}

}  // namespace

absl::StatusOr<PathKind> KindOfPath(const std::filesystem::path& path) {
  if (struct stat info{}; stat(path.c_str(), &info) == 0) return KindIn(info);
  if (errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG) return PathKind::kAbsent;
  if (errno == EACCES || errno == ELOOP) return PathKind::kFile;
  return SystemError(errno, "cannot open");
}

absl::StatusOr<FileInfo> InfoOfPath(const std::filesystem::path& path, std::string_view action) {
  if (struct stat info{}; stat(path.c_str(), &info) == 0) return FileInfoFrom(info);
  return SystemError(errno, action);
}

absl::StatusOr<FileInfo> FileDescriptor::Info(std::string_view action) const {
  if (struct stat info{}; fstat(fd_, &info) == 0) return FileInfoFrom(info);
  return SystemError(errno, action);
}

bool IsSameFile(int descriptor, const std::filesystem::path& path) {
  struct stat opened {};
  struct stat named {};
  return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

// Avoids std::filesystem, whose iterator ends the process if an allocation fails.
absl::StatusOr<std::vector<std::string>> ListFolder(const std::filesystem::path& folder) {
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

}  // namespace loadcombine
