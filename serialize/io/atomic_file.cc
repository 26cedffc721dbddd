#include "serialize/io/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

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

}  // namespace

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
  if (!replaces && errno != ENOENT) return SystemError(errno, "cannot create");
  if (replaces && !S_ISREG(old.st_mode)) {
    file_ = FileDescriptor::Open(path, O_WRONLY);
    return file_.valid() ? absl::OkStatus() : SystemError(errno, "cannot open");
  }
  // A rename would go round the old file's write protection.
  if (replaces && faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0) {
    return SystemError(errno, "cannot replace");
  }

  const mode_t mode = replaces ? old.st_mode & 0777 : kNewFileMode;
  LC_ASSIGN_OR_RETURN(file_, publisher_.Create(path, mode));
  is_stream_ = false;
  if (!replaces) return absl::OkStatus();
  // Only root can give a file away, but anyone can keep a group that they are in.
  if (fchown(file_.get(), old.st_uid, old.st_gid) != 0) {
    std::ignore = fchown(file_.get(), -1, old.st_gid);
  }
  // This undoes the umask. Some file systems have no modes.
  if (fchmod(file_.get(), mode) != 0 && errno != EPERM && errno != ENOTSUP && errno != ENOSYS) {
    return SystemError(errno, "cannot keep the permissions");
  }
  return absl::OkStatus();
}

// A failure is left for the writes to find, since a file system that compresses may have room.
void AtomicFile::Reserve(std::uint64_t bytes) {
  if (is_stream_ || bytes < kWriteStepBytes) return;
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
  if (sync_ && !is_stream_ && written_ - sent_to_disk_ >= kWritebackStepBytes) {
    // This does not wait for the disk to finish, and so leaves any error for fsync to report.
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
  if (is_stream_) return file_.Close();
  if (sync_) LC_RETURN_IF_ERROR(file_.Sync());
  LC_RETURN_IF_ERROR(publisher_.Publish(std::move(file_), overwrite_));
  return sync_ ? publisher_.SyncNames() : absl::OkStatus();
}

}  // namespace loadcombine
