#include "core/platform/publisher.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <tuple>

#include "core/checksum.h"
#include "core/platform/output_names.h"
#include "core/platform/unix/back_end.h"
#include "core/status.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

// Unlike fs::canonical, this follows a link to a file that does not exist yet.
absl::StatusOr<fs::path> FollowLinks(const fs::path& path) {
  LC_ASSIGN_OR_RETURN(std::vector<fs::path> chain, LinkChain(path));
  // This is how /proc shows an open file that has no name, so there is nothing to replace.
  std::error_code ignored;
  if (chain.size() > 1 && chain.back().native().ends_with(" (deleted)") &&
      !fs::exists(chain.back(), ignored)) {
    return InvalidArgument("this leads to an open file that has no name; save to a path");
  }
  return std::move(chain.back());
}

// A writer locks its file for as long as the file has a target's fixed hidden name. So if the lock
// is free and the file still has that name, the writer is dead.
void RemoveIfAbandoned(const fs::path& name) {
  const FileDescriptor file = OpenWithFlags(name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  struct stat locked {};
  struct stat named {};
  if (file.valid() && flock(file.get(), LOCK_EX | LOCK_NB) == 0 &&
      fstat(file.get(), &locked) == 0 && lstat(name.c_str(), &named) == 0 &&
      locked.st_ino == named.st_ino) {
    unlink(name.c_str());
  }
}

bool RenameWithoutReplacing(const fs::path& from, const fs::path& to) {
  if (RenameIfAbsent(from, to)) return true;
  if (errno != EINVAL && errno != ENOSYS) return false;
  if (link(from.c_str(), to.c_str()) != 0) return false;  // NFS and plain POSIX have only this.
  unlink(from.c_str());
  return true;
}

}  // namespace

absl::Status RequireAbsent(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored) ? AlreadyExists() : absl::OkStatus();
}

absl::StatusOr<std::vector<fs::path>> LinkChain(const fs::path& path, std::string_view action) {
  constexpr std::size_t kMaxLinks = 40;  // As in Linux.
  for (std::vector<fs::path> chain = {path}; chain.size() <= kMaxLinks + 1;) {
    std::error_code error;
    const fs::path target = fs::read_symlink(chain.back(), error);
    if (error.value() == EINVAL || error.value() == ENOENT) return chain;
    if (error) return SystemError(error.value(), action);
    chain.push_back(chain.back().parent_path() / target);
  }
  return SystemError(ELOOP, action);
}

absl::StatusOr<fs::path> WithFoldersResolved(const fs::path& path, std::string_view action) {
  std::array<char, PATH_MAX> resolved{};
  fs::path rest = path.filename();
  for (fs::path folder = FolderOf(path);; folder = FolderOf(folder)) {
    if (realpath(folder.c_str(), resolved.data()) != nullptr) return resolved.data() / rest;
    if (errno == ENOMEM || errno == EIO) return SystemError(errno, action);
    if (errno != ENOENT || folder == FolderOf(folder)) return path;
    rest = folder.filename() / rest;
  }
}

Publisher::~Publisher() {
  if (!hidden_name_.empty()) unlink(hidden_name_.c_str());
  for (auto it = made_folders_.rbegin(); it != made_folders_.rend(); ++it) rmdir((*it)->c_str());
}

absl::StatusOr<FileDescriptor> Publisher::Open(const fs::path& path) {
  struct stat old {};
  if (stat(path.c_str(), &old) != 0) {
    if (errno != ENOENT) return SystemError(errno, "cannot create");
    return Create(path, 0666);  // Less the umask.
  }
  if (!S_ISREG(old.st_mode)) {
    FileDescriptor stream = OpenWithFlags(path, O_WRONLY);
    if (!stream.valid()) return SystemError(errno, "cannot open");
    return stream;
  }

  // A rename would bypass the old file's write protection.
  if (faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0) {
    return SystemError(errno, "cannot replace");
  }
  const mode_t mode = old.st_mode & 0777;
  LC_ASSIGN_OR_RETURN(FileDescriptor file, Create(path, mode));

  // Only root can give a file away, but anyone can keep a group that they are in.
  if (fchown(file.get(), old.st_uid, old.st_gid) != 0) {
    std::ignore = fchown(file.get(), -1, old.st_gid);
  }
  // This undoes the umask. Some file systems have no modes.
  if (fchmod(file.get(), mode) != 0 && errno != EPERM && errno != ENOTSUP && errno != ENOSYS) {
    return SystemError(errno, "cannot keep the permissions");
  }
  return file;
}

// The file starts in the nearest folder that exists, which is on the same file system.
absl::StatusOr<FileDescriptor> Publisher::Create(const fs::path& path, unsigned mode) {
  LC_ASSIGN_OR_RETURN(target_, FollowLinks(path));
  fs::path folder = FolderOf(target_);
  for (struct stat info{}; stat(folder.c_str(), &info) != 0; folder = FolderOf(folder)) {
    // Once its folder is made, a ".." could lead to a file that was assumed to be absent.
    if (errno != ENOENT || folder == FolderOf(folder) || folder.filename() == "..") {
      return SystemError(errno, "cannot create");
    }
    missing_folders_.insert(missing_folders_.begin(), folder);
  }
  made_folders_.reserve(missing_folders_.size());

  if (FileDescriptor file = CreateUnnamedFile(folder, mode); file.valid()) return file;
  fs::path name = UniqueNameIn(folder);
  FileDescriptor named = OpenWithFlags(name, O_CREAT | O_EXCL | O_WRONLY, mode);
  if (!named.valid()) return SystemError(errno, "cannot create");
  hidden_name_ = std::move(name);
  return named;
}

absl::Status Publisher::Publish(FileDescriptor file, bool overwrite, bool sync) {
  if (hidden_name_.empty()) {
    unnamed_ = FileDescriptor(fcntl(file.get(), F_DUPFD_CLOEXEC, 0));
    if (!unnamed_.valid()) return SystemError(errno, "cannot create");
  }
  LC_RETURN_IF_ERROR(file.Close());

  LC_RETURN_IF_ERROR(MakeFolders());
  std::vector<FileDescriptor> folders;
  if (sync) {
    LC_ASSIGN_OR_RETURN(folders, OpenChangedFolders());
  }

  if (unnamed_.valid()) LC_RETURN_IF_ERROR(LinkUnnamed(overwrite));
  if (!hidden_name_.empty()) LC_RETURN_IF_ERROR(RenameHidden(overwrite));
  made_folders_.clear();
  unnamed_ = FileDescriptor();

  absl::Status synced;
  for (const FileDescriptor& folder : folders) synced.Update(folder.Sync());
  return Annotate("the file is written, but its folder cannot be synced", synced);
}

// Those that get a new entry. One that may only be written to cannot be synced by anyone.
absl::StatusOr<std::vector<FileDescriptor>> Publisher::OpenChangedFolders() const {
  std::vector<fs::path> entries = missing_folders_;
  entries.push_back(target_);
  std::vector<FileDescriptor> folders;
  for (const fs::path& entry : entries) {
    const fs::path name = FolderOf(entry);
    FileDescriptor folder = OpenWithFlags(name, O_RDONLY | O_DIRECTORY);
    if (folder.valid()) {
      folders.push_back(std::move(folder));
    } else if (errno != EACCES) {
      return SystemError(errno, "cannot open its folder");
    }
  }
  return folders;
}

absl::Status Publisher::MakeFolders() {
  for (const fs::path& folder : missing_folders_) {
    if (mkdir(folder.c_str(), 0777) == 0) {
      made_folders_.push_back(&folder);
    } else if (errno != EEXIST) {
      return SystemError(errno, "cannot create the folder");
    }
  }
  return absl::OkStatus();
}

// Links the file as the target if that name is free, and otherwise under a hidden name.
absl::Status Publisher::LinkUnnamed(bool overwrite) {
  if (LinkUnnamedFile(unnamed_, target_)) return absl::OkStatus();
  if (errno != EEXIST) return SystemError(errno, "cannot create");
  if (!overwrite) return AlreadyExists();

  const std::string leaf = target_.filename();
  fs::path name = HiddenName(FolderOf(target_), Xxh3(std::as_bytes(std::span(leaf)), 0));
  RemoveIfAbandoned(name);
  if (flock(unnamed_.get(), LOCK_EX | LOCK_NB) != 0 || !LinkUnnamedFile(unnamed_, name)) {
    name = UniqueNameIn(FolderOf(target_));  // Another save may be using the fixed name.
    if (!LinkUnnamedFile(unnamed_, name)) return SystemError(errno, "cannot create");
  }
  hidden_name_ = std::move(name);
  return absl::OkStatus();
}

absl::Status Publisher::RenameHidden(bool overwrite) {
  const bool renamed = overwrite ? std::rename(hidden_name_.c_str(), target_.c_str()) == 0
                                 : RenameWithoutReplacing(hidden_name_, target_);
  if (!renamed) return errno == EEXIST ? AlreadyExists() : SystemError(errno, "cannot replace");
  hidden_name_.clear();
  return absl::OkStatus();
}

}  // namespace loadcombine
