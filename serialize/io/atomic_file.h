// A file that appears whole or not at all.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "core/platform/file_descriptor.h"
#include "core/platform/publisher.h"
#include "serialize/io/byte_sink.h"
#include "serialize/io/write_progress.h"

namespace loadcombine {

inline constexpr const char* kStandardOutput = "/dev/stdout";

// Bytes go to a new file, which takes the target's place on Commit. A pipe or a device is written
// to directly. Long waits for the disk are cut into steps, with a report to `progress` after each.
// Errors do not name the path. For one thread.
class AtomicFile final : public ByteSink {
 public:
  // Borrows `progress`.
  AtomicFile(bool overwrite, bool sync, WriteProgress& progress)
      : overwrite_(overwrite), sync_(sync), progress_(progress) {}

  absl::Status Open(const std::filesystem::path& path);
  // Preallocated blocks are written faster; see the save case in scripts/bench.
  absl::Status Reserve(std::uint64_t bytes) override;

  absl::Status Append(std::span<const std::byte> bytes) override;
  absl::StatusOr<std::span<const std::byte>> AppendCopy(std::span<const std::byte> bytes) override;
  bool can_overwrite() const override { return !publisher_.is_stream(); }
  absl::Status Overwrite(std::uint64_t offset, std::span<const std::byte> bytes) override;
  // Makes the last report to `progress` once the bytes are on the disk, just before the rename.
  absl::Status Commit();

 private:
  bool syncs() const { return sync_ && !publisher_.is_stream(); }

  absl::Status FlushWholeSteps();
  absl::Status Flush();
  absl::Status WriteNext(std::span<const std::byte> bytes);
  absl::Status AwaitDisk(std::uint64_t bytes_to_leave);

  bool overwrite_;
  bool sync_;
  WriteProgress& progress_;
  FileDescriptor file_;
  Publisher publisher_;
  std::vector<std::byte> pending_;  // Small appends share a system call.
  std::uint64_t written_ = 0;
  std::uint64_t sent_to_disk_ = 0;
  std::uint64_t on_disk_ = 0;
  std::uint64_t overwrites_ = 0;
};

}  // namespace loadcombine
