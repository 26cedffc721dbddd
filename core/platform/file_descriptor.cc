#include "core/platform/file_descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/platform/platform.h"
#include "core/status.h"

namespace loadcombine {
namespace {

constexpr std::size_t kLargestCall = std::size_t{1} << 30;  // Some systems refuse 2 GiB.

// True if the call that just failed should be made again. An inherited pipe may be non-blocking.
bool ShouldRetry(int fd, decltype(pollfd::events) event) {
  if (errno != EAGAIN) return errno == EINTR;
  pollfd wait{fd, event, 0};
  return poll(&wait, 1, -1) >= 0 || errno == EINTR;
}

}  // namespace

FileDescriptor FileDescriptor::Open(const std::filesystem::path& path, int flags, mode_t mode) {
  // The system would silently use the part before a NUL.
  if (path.native().find('\0') != std::string::npos) {
    errno = EINVAL;
    return {};
  }
  return FileDescriptor(
      static_cast<int>(TEMP_FAILURE_RETRY(open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode))));
}

FileDescriptor::~FileDescriptor() {
  if (valid()) close(fd_);
}

absl::StatusOr<std::size_t> FileDescriptor::Read(std::optional<std::uint64_t> offset,
                                                 std::span<std::byte> out) const {
  std::size_t done = 0;
  while (done < out.size()) {
    const std::size_t wanted = std::min(out.size() - done, kLargestCall);
    const ssize_t got = offset ? pread(fd_, &out[done], wanted, static_cast<off_t>(*offset + done))
                               : read(fd_, &out[done], wanted);
    if (got == 0) break;
    if (got > 0) {
      done += static_cast<std::size_t>(got);
    } else if (!ShouldRetry(fd_, POLLIN)) {
      return SystemError(errno, "cannot read");
    }
  }
  return done;
}

absl::Status FileDescriptor::Write(std::optional<std::uint64_t> offset,
                                   std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const std::size_t size = std::min(bytes.size(), kLargestCall);
    const ssize_t put = offset ? pwrite(fd_, bytes.data(), size, static_cast<off_t>(*offset))
                               : write(fd_, bytes.data(), size);
    if (put == 0) return SystemError(ENOSPC, "cannot write");  // Trying again would never end.
    if (put > 0) {
      bytes = bytes.subspan(static_cast<std::size_t>(put));
      if (offset) *offset += put;
    } else if (!ShouldRetry(fd_, POLLOUT)) {
      return SystemError(errno, "cannot write");
    }
  }
  return absl::OkStatus();
}

// EINVAL is from a file system that has nothing to wait for.
absl::Status FileDescriptor::Sync() const {
  if (TEMP_FAILURE_RETRY(fsync(fd_)) == 0 || errno == EINVAL) return absl::OkStatus();
  return SystemError(errno, "cannot write");
}

absl::Status FileDescriptor::Close() {
  if (close(std::exchange(fd_, -1)) != 0 && errno != EINTR)
    return SystemError(errno, "cannot write");
  return absl::OkStatus();
}

bool IsSameFile(int descriptor, const std::filesystem::path& path) {
  struct stat open {};
  struct stat named {};
  return fstat(descriptor, &open) == 0 && stat(path.c_str(), &named) == 0 &&
         open.st_dev == named.st_dev && open.st_ino == named.st_ino;
}

std::filesystem::path ProcPathOf(int descriptor) { return Cat("/proc/self/fd/", descriptor); }

}  // namespace loadcombine
