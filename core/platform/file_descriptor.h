// An owned POSIX file descriptor, with the loops that make reads and writes whole.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <utility>

namespace loadcombine {

class FileDescriptor {
 public:
  // Invalid, with errno set, on failure.
  static FileDescriptor Open(const std::filesystem::path& path, int flags, mode_t mode = 0);

  FileDescriptor() = default;
  explicit FileDescriptor(int fd) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~FileDescriptor();

  bool valid() const { return fd_ >= 0; }
  int get() const { return fd_; }

  // Reads at `offset`, or at the current position if there is none. Short only at the end.
  absl::StatusOr<std::size_t> Read(std::optional<std::uint64_t> offset,
                                   std::span<std::byte> out) const;
  absl::Status Write(std::optional<std::uint64_t> offset, std::span<const std::byte> bytes) const;

  // Waits until what was written is on the disk.
  absl::Status Sync() const;

  // Network file systems may report a failed write only here.
  absl::Status Close();

 private:
  int fd_ = -1;
};

// A name for an open file, whether or not it has another.
std::filesystem::path ProcPathOf(int descriptor);

}  // namespace loadcombine
