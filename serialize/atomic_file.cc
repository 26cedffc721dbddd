#include "serialize/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>

#include "core/status.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

// Writes start and end on multiples of this, so that the page cache can take them in large pages.
constexpr std::size_t kWriteStepBytes = 256 << 10;
// A file that will be synced goes to the disk while it is written: scripts/bench's save-synced
// case.
constexpr std::uint64_t kWritebackStepBytes = 4 << 20;
constexpr mode_t kNewFileMode = 0666;  // Less the umask.

absl::Status AlreadyExists() {
  return absl::FailedPreconditionError("the file exists and overwrite is off");
}

// Unlike fs::canonical, this follows a link to a file that does not exist yet.
absl::StatusOr<fs::path> FollowLinks(fs::path path) {
  constexpr int kMostLinks = 40;  // As in Linux.
  for (int followed = 0; followed < kMostLinks; ++followed) {
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    path = path.parent_path() / target;
  }
  return SystemError(ELOOP, "cannot create");
}

fs::path TemporaryNameIn(const fs::path& folder) {
  std::random_device random;
  return folder / Cat(".loadcombine-", absl::Hex(random()), absl::Hex(random()), ".tmp");
}

int RenameWithoutReplacing(const fs::path& from, const fs::path& to) {
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return 0;
  if (errno != EINVAL && errno != ENOSYS) return -1;
  if (link(from.c_str(), to.c_str()) != 0) return -1;  // NFS has only this.
  unlink(from.c_str());
  return 0;
}

}  // namespace

absl::Status RequireAbsent(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored) ? AlreadyExists() : absl::OkStatus();
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

fs::path AtomicFile::Folder() const {
  return target_.has_parent_path() ? target_.parent_path() : ".";
}

absl::Status AtomicFile::Open(const fs::path& path) {
  if (!path.has_filename() || path.native().find('\0') != std::string::npos) {
    return InvalidArgument("this is not the name of a file");
  }
  if (!overwrite_) LC_RETURN_IF_ERROR(RequireAbsent(path));
  // It may be a file that others append to, so it is neither opened anew nor replaced.
  if (path == kStandardOutput) {
    file_ = FileDescriptor(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
    return file_.valid() ? absl::OkStatus() : SystemError(errno, "cannot open");
  }
  struct stat old {};
  const bool replaces = stat(path.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) {
    file_ = FileDescriptor::Open(path, O_WRONLY);
    return file_.valid() ? absl::OkStatus() : SystemError(errno, "cannot open");
  }
  // A rename would go round the old file's write protection.
  if (replaces && faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0) {
    return SystemError(errno, "cannot replace");
  }

  LC_ASSIGN_OR_RETURN(target_, FollowLinks(path));
  if (std::error_code error; fs::create_directories(Folder(), error), error) {
    return SystemError(error.value(), "cannot create the folder");
  }
  const mode_t mode = replaces ? old.st_mode & 0777 : kNewFileMode;
  file_ = FileDescriptor::Open(Folder(), O_TMPFILE | O_WRONLY, mode);
  if (!file_.valid() || access(ProcPathOf(file_.get()).c_str(), F_OK) != 0) {
    fs::path name = TemporaryNameIn(Folder());
    FileDescriptor named = FileDescriptor::Open(name, O_CREAT | O_EXCL | O_WRONLY, mode);
    if (!named.valid()) return SystemError(errno, "cannot create");
    file_ = std::move(named);
    temporary_ = std::move(name);
  }
  if (replaces) {
    // Both are best efforts: only root can give a file away, and some file systems have no modes.
    std::ignore = fchown(file_.get(), old.st_uid, old.st_gid);
    fchmod(file_.get(), mode);
  }
  return absl::OkStatus();
}

// A failure is left for the writes to find, since a file system that compresses may have room.
void AtomicFile::Reserve(std::uint64_t bytes) {
  if (target_.empty() || bytes < kWriteStepBytes) return;
  fallocate(file_.get(), 0, 0, static_cast<off_t>(bytes));
}

absl::Status AtomicFile::Append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const std::size_t to_next_step =
        kWriteStepBytes - (written_ + pending_.size()) % kWriteStepBytes;
    std::size_t taken = bytes.size() - bytes.size() % kWriteStepBytes;
    if (to_next_step == kWriteStepBytes && taken > 0) {
      LC_RETURN_IF_ERROR(WriteNext(bytes.first(taken)));
    } else {
      taken = std::min(to_next_step, bytes.size());
      pending_.insert(pending_.end(), bytes.data(), bytes.data() + taken);
      if (taken == to_next_step) LC_RETURN_IF_ERROR(Flush());
    }
    bytes = bytes.subspan(taken);
  }
  return absl::OkStatus();
}

absl::Status AtomicFile::WriteNext(std::span<const std::byte> bytes) {
  LC_RETURN_IF_ERROR(file_.Write(std::nullopt, bytes));
  written_ += bytes.size();
  if (sync_ && !target_.empty() && written_ - sent_to_disk_ >= kWritebackStepBytes) {
    // This does not wait, and so leaves any error for fsync to report.
    sync_file_range(file_.get(), static_cast<off_t>(sent_to_disk_), 0, SYNC_FILE_RANGE_WRITE);
    sent_to_disk_ = written_;
  }
  return absl::OkStatus();
}

absl::Status AtomicFile::Overwrite(std::uint64_t offset, std::span<const std::byte> bytes) {
  LC_RETURN_IF_ERROR(Flush());
  return file_.Write(offset, bytes);
}

absl::Status AtomicFile::Flush() {
  LC_RETURN_IF_ERROR(WriteNext(pending_));
  pending_.clear();
  return absl::OkStatus();
}

absl::Status AtomicFile::Commit() {
  LC_RETURN_IF_ERROR(Flush());
  if (target_.empty()) return file_.Close();
  if (sync_ && fsync(file_.get()) != 0) return SystemError(errno, "cannot write");
  LC_RETURN_IF_ERROR(Publish());
  if (sync_) {
    const FileDescriptor folder = FileDescriptor::Open(Folder(), O_RDONLY | O_DIRECTORY);
    if (folder.valid() && fsync(folder.get()) != 0 && errno != EINVAL) {
      return SystemError(errno, "the file is written, but its folder cannot be synced");
    }
  }
  return absl::OkStatus();
}

absl::Status AtomicFile::Publish() {
  if (temporary_.empty()) {
    fs::path name = TemporaryNameIn(Folder());
    // Linking an unnamed file takes a privilege, except by way of /proc.
    if (linkat(AT_FDCWD, ProcPathOf(file_.get()).c_str(), AT_FDCWD, name.c_str(),
               AT_SYMLINK_FOLLOW) != 0) {
      return SystemError(errno, "cannot create");
    }
    temporary_ = std::move(name);
  }
  LC_RETURN_IF_ERROR(file_.Close());
  const int result = overwrite_ ? std::rename(temporary_.c_str(), target_.c_str())
                                : RenameWithoutReplacing(temporary_, target_);
  if (result != 0) return errno == EEXIST ? AlreadyExists() : SystemError(errno, "cannot replace");
  temporary_.clear();
  return absl::OkStatus();
}

}  // namespace loadcombine
