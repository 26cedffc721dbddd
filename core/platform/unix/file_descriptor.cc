#include "core/platform/file_descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/interruption.h"
#include "core/platform/unix/back_end.h"
#include "core/status.h"

namespace loadcombine {
namespace {

constexpr std::size_t kMaxBytesPerCall = std::size_t{1} << 30;  // Some systems refuse 2 GiB.

// True if the call that just failed should be made again. An inherited pipe may be non-blocking.
bool ShouldRetry(int fd, decltype(pollfd::events) event) {
  if (errno != EAGAIN) return errno == EINTR;
  pollfd wait{fd, event, 0};
  return poll(&wait, 1, -1) >= 0 || errno == EINTR;
}

template <typename Call>
int RetryIfInterrupted(Call call) {
  int result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

}  // namespace

FileDescriptor OpenWithFlags(const std::filesystem::path& path, int flags, mode_t mode) {
  // The system would silently use the part before a NUL.
  if (path.native().find('\0') != std::string::npos) {
    errno = EINVAL;
    return {};
  }
  return FileDescriptor(
      RetryIfInterrupted([&] { return open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode); }));
}

absl::StatusOr<FileDescriptor> FileDescriptor::OpenToRead(const std::filesystem::path& path) {
  FileDescriptor file = OpenWithFlags(path, O_RDONLY);
  if (!file.valid()) return SystemError(errno, "cannot open");
  return file;
}

absl::StatusOr<FileDescriptor> FileDescriptor::Duplicate(int descriptor) {
  FileDescriptor file(fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
  if (!file.valid()) return SystemError(errno, "cannot open");
  return file;
}

absl::StatusOr<FileDescriptor> FileDescriptor::DuplicateToRead(int descriptor) {
  return Duplicate(descriptor);
}

FileDescriptor::~FileDescriptor() {
  if (valid()) close(fd_);
}

std::optional<std::uint64_t> FileDescriptor::Position() const {
  const off_t position = lseek(fd_, 0, SEEK_CUR);
  if (position < 0) return std::nullopt;
  return position;
}

absl::StatusOr<std::size_t> FileDescriptor::Read(std::optional<std::uint64_t> offset,
                                                 std::span<std::byte> out) const {
  std::size_t done = 0;
  while (done < out.size()) {
    LC_RETURN_IF_ERROR(CheckInterruption());
    const std::size_t wanted = std::min(out.size() - done, kBytesBetweenPolls);
    const ssize_t got = offset ? pread(fd_, &out[done], wanted, static_cast<off_t>(*offset + done))
                               : read(fd_, &out[done], wanted);
    if (got == 0) break;
    if (got > 0) {
      done += static_cast<std::size_t>(got);
    } else if (!ShouldRetry(fd_, POLLIN)) {
      return SystemError(errno, "cannot read");
    } else if (errno == EINTR) {
      LC_RETURN_IF_ERROR(CheckInterruptionAfterSignal());
    }
  }
  return done;
}

absl::Status FileDescriptor::Write(std::optional<std::uint64_t> offset,
                                   std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const std::size_t size = std::min(bytes.size(), kMaxBytesPerCall);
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

std::optional<Buffer> FileDescriptor::Map(std::size_t bytes, std::uint64_t offset) const {
  const std::size_t skipped = offset % PageBytes();
  const std::size_t length = skipped + bytes;
  void* memory = mmap(nullptr, length, PROT_READ | PROT_WRITE, FileMappingFlags(), fd_,
                      static_cast<off_t>(offset - skipped));
  if (memory == MAP_FAILED) return std::nullopt;
  return Buffer(static_cast<std::byte*>(memory) + skipped, bytes,
                [memory, length](void*) { munmap(memory, length); });
}

// EINVAL means that the file system has nothing to sync.
absl::Status FileDescriptor::Sync() const {
#ifdef F_FULLFSYNC
  // On macOS, fsync leaves the bytes in the disk's own cache. Some file systems have only that.
  if (RetryIfInterrupted([&] { return fcntl(fd_, F_FULLFSYNC); }) == 0) return absl::OkStatus();
  if (errno == EIO || errno == ENOSPC || errno == EDQUOT) return SystemError(errno, "cannot write");
#endif
  if (RetryIfInterrupted([&] { return fsync(fd_); }) == 0 || errno == EINVAL)
    return absl::OkStatus();
  return SystemError(errno, "cannot write");
}

absl::Status FileDescriptor::Close() {
  if (close(std::exchange(fd_, -1)) != 0 && errno != EINTR) {
    return SystemError(errno, "cannot write");
  }
  return absl::OkStatus();
}

}  // namespace loadcombine
