// The platform seam's open files. Errors do not name the path.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "core/platform/platform.h"
#include "loadcombine/core/buffer.h"

namespace loadcombine {

inline constexpr int kStandardInputDescriptor = 0;
inline constexpr int kStandardOutputDescriptor = 1;

struct FileInfo {
  PathKind kind;
  std::uint64_t size;
  std::array<std::uint64_t, 2> identity;    // Equal only for the same file.
  std::array<std::uint64_t, 4> attributes;  // Links, permissions and owners. Only for comparing.
  std::chrono::nanoseconds modified;        // A writer can set this to any time.
  std::chrono::nanoseconds changed;         // The system sets this on any change to the file.
};

// Follows links. An error starts with `action`.
absl::StatusOr<FileInfo> InfoOfPath(const std::filesystem::path& path, std::string_view action);

// File times advance in ticks. Returns once a write would give a later time than `changed`.
void AwaitNextFileTime(std::chrono::nanoseconds changed);

// Owns a descriptor, which other programs do not inherit. Reads and writes are retried until they
// are complete. Const calls are thread-safe, except that one thread at a time writes.
class FileDescriptor {
 public:
  static absl::StatusOr<FileDescriptor> OpenToRead(const std::filesystem::path& path);
  // The caller keeps `descriptor`. The two share one position.
  static absl::StatusOr<FileDescriptor> Duplicate(int descriptor);
  // The same for a file that is only read at offsets, which must leave the caller's position alone.
  // On Windows that takes a position of its own, which starts at the caller's.
  static absl::StatusOr<FileDescriptor> DuplicateToRead(int descriptor);
  // Opens the file of `descriptor` again, for a ReadQueue to read without the page cache. Optional:
  // an invalid result.
  static FileDescriptor OpenDirect(int descriptor);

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

  absl::StatusOr<FileInfo> Info(std::string_view action) const;
  // Nothing if the file cannot seek.
  std::optional<std::uint64_t> Position() const;

  // These work at `offset`, or else at the current position. A read is short only at the end,
  // and polls for an interruption.
  absl::StatusOr<std::size_t> Read(std::optional<std::uint64_t> offset,
                                   std::span<std::byte> out) const;
  absl::Status Write(std::optional<std::uint64_t> offset, std::span<const std::byte> bytes) const;

  // A private, copy-on-write mapping of `bytes` from `offset` on, if possible. It may outlive this.
  std::optional<Buffer> Map(std::size_t bytes, std::uint64_t offset = 0) const;

  // Allocates disk blocks for a range, which will all be written. Optional.
  void Preallocate(std::uint64_t offset, std::uint64_t bytes) const;
  // Starts to write the bytes from `offset` on to the disk. Sync reports any error. Optional.
  void StartWriteback(std::uint64_t offset) const;
  // Waits for that to end in a range that is not empty. Sync may not repeat an error. Optional.
  absl::Status AwaitWriteback(std::uint64_t offset, std::uint64_t bytes) const;
  // Waits until what was written is on the disk.
  absl::Status Sync() const;

  // Network file systems may report a failed write only here.
  absl::Status Close();

 private:
  int fd_ = -1;
};

}  // namespace loadcombine
