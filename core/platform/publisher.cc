#include "core/platform/publisher.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>

#include "core/checksum.h"
#include "core/status.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

absl::Status AlreadyExists() {
  return absl::FailedPreconditionError("the file exists and overwrite is off");
}

fs::path FolderOf(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

// Unlike fs::canonical, this follows a link to a file that does not exist yet.
absl::StatusOr<fs::path> FollowLinks(fs::path path) {
  constexpr int kMaxLinks = 40;  // As in Linux.
  for (int followed = 0; followed < kMaxLinks; ++followed) {
    std::error_code error;
    const fs::path target = fs::read_symlink(path, error);
    // So /proc shows a descriptor whose file has no name, and thus nothing to replace.
    if (error.value() == ENOENT && followed > 0 && path.native().ends_with(" (deleted)")) {
      return InvalidArgument("this leads to an open file that has no name; save to a path");
    }
    if (error.value() == EINVAL || error.value() == ENOENT) return path;
    if (error) return SystemError(error.value(), "cannot create");
    path = path.parent_path() / target;
  }
  return SystemError(ELOOP, "cannot create");
}

fs::path HiddenName(const fs::path& folder, std::uint64_t number) {
  return folder / Cat(".loadcombine-", absl::Hex(number, absl::kZeroPad16), ".tmp");
}

fs::path RandomNameIn(const fs::path& folder) {
  std::random_device random;
  return HiddenName(folder, std::uint64_t{random()} << 32 | random());
}

// A file is locked before it gets a target's usual hidden name, and until it has lost it. So if the
// lock can be had and the name is still that file's, its writer is dead.
void RemoveIfAbandoned(const fs::path& name) {
  const FileDescriptor file = FileDescriptor::Open(name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  struct stat locked {};
  struct stat named {};
  if (file.valid() && flock(file.get(), LOCK_EX | LOCK_NB) == 0 &&
      fstat(file.get(), &locked) == 0 && lstat(name.c_str(), &named) == 0 &&
      locked.st_ino == named.st_ino) {
    unlink(name.c_str());
  }
}

int RenameWithoutReplacing(const fs::path& from, const fs::path& to) {
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return 0;
  if (errno != EINVAL && errno != ENOSYS) return -1;
  if (link(from.c_str(), to.c_str()) != 0) return -1;  // NFS has only this.
  unlink(from.c_str());
  return 0;
}

absl::Status SyncFolderOf(const fs::path& path) {
  const FileDescriptor folder = FileDescriptor::Open(FolderOf(path), O_RDONLY | O_DIRECTORY);
  if (folder.valid()) return folder.Sync();
  // A folder that may only be written to cannot be synced by anyone.
  return errno == EACCES ? absl::OkStatus() : SystemError(errno, "cannot open");
}

}  // namespace

absl::Status RequireAbsent(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored) ? AlreadyExists() : absl::OkStatus();
}

Publisher::~Publisher() {
  if (!hidden_name_.empty()) unlink(hidden_name_.c_str());
  for (; !made_folders_.empty(); made_folders_.pop_back()) rmdir(made_folders_.back()->c_str());
}

// The file starts in the nearest folder that exists, which is on the same file system.
absl::StatusOr<FileDescriptor> Publisher::Create(const fs::path& path, mode_t mode) {
  LC_ASSIGN_OR_RETURN(target_, FollowLinks(path));
  fs::path folder = FolderOf(target_);
  for (struct stat info{}; stat(folder.c_str(), &info) != 0; folder = FolderOf(folder)) {
    // Once its folder is made, a ".." could lead to a file that was taken to be absent.
    if (errno != ENOENT || folder == FolderOf(folder) || folder.filename() == "..") {
      return SystemError(errno, "cannot create");
    }
    missing_folders_.insert(missing_folders_.begin(), folder);
  }
  made_folders_.reserve(missing_folders_.size());

  FileDescriptor file = FileDescriptor::Open(folder, O_TMPFILE | O_WRONLY, mode);
  // Linking an unnamed file takes a privilege, except by way of /proc.
  if (file.valid() && access(ProcPathOf(file.get()).c_str(), F_OK) == 0) return file;
  fs::path name = RandomNameIn(folder);
  FileDescriptor named = FileDescriptor::Open(name, O_CREAT | O_EXCL | O_WRONLY, mode);
  if (!named.valid()) return SystemError(errno, "cannot create");
  hidden_name_ = std::move(name);
  return named;
}

absl::Status Publisher::Publish(FileDescriptor file, bool overwrite) {
  if (hidden_name_.empty()) {
    unnamed_ = FileDescriptor(fcntl(file.get(), F_DUPFD_CLOEXEC, 0));
    if (!unnamed_.valid()) return SystemError(errno, "cannot create");
  }
  LC_RETURN_IF_ERROR(file.Close());
  LC_RETURN_IF_ERROR(MakeFolders());
  if (unnamed_.valid()) LC_RETURN_IF_ERROR(LinkUnnamed(overwrite));
  if (!hidden_name_.empty()) LC_RETURN_IF_ERROR(RenameHidden(overwrite));
  made_folders_.clear();
  unnamed_ = FileDescriptor();
  return absl::OkStatus();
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

// Gives the target's name if that is free, and otherwise a hidden one.
absl::Status Publisher::LinkUnnamed(bool overwrite) {
  const fs::path self = ProcPathOf(unnamed_.get());
  const auto link_as = [&](const fs::path& name) {
    return linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
  };
  if (link_as(target_)) return absl::OkStatus();
  if (errno != EEXIST) return SystemError(errno, "cannot create");
  if (!overwrite) return AlreadyExists();

  const std::string leaf = target_.filename();
  fs::path name = HiddenName(FolderOf(target_), Xxh3(std::as_bytes(std::span(leaf)), 0));
  RemoveIfAbandoned(name);
  if (flock(unnamed_.get(), LOCK_EX | LOCK_NB) != 0 || !link_as(name)) {
    name = RandomNameIn(FolderOf(target_));  // Another save to this target may have it just now.
    if (!link_as(name)) return SystemError(errno, "cannot create");
  }
  hidden_name_ = std::move(name);
  return absl::OkStatus();
}

absl::Status Publisher::RenameHidden(bool overwrite) {
  const int result = overwrite ? std::rename(hidden_name_.c_str(), target_.c_str())
                               : RenameWithoutReplacing(hidden_name_, target_);
  if (result != 0) return errno == EEXIST ? AlreadyExists() : SystemError(errno, "cannot replace");
  hidden_name_.clear();
  return absl::OkStatus();
}

absl::Status Publisher::SyncNames() const {
  absl::Status status = SyncFolderOf(target_);
  for (const fs::path& folder : missing_folders_) status.Update(SyncFolderOf(folder));
  return Annotate("the file is written, but its folder cannot be synced", status);
}

}  // namespace loadcombine
