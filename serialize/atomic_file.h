// A file that appears whole or not at all.
#pragma once

#include <absl/status/status.h>

#include <filesystem>
#include <span>
#include <vector>

#include "serialize/byte_sink.h"
#include "serialize/file_descriptor.h"

namespace loadcombine {

inline constexpr const char* kStandardOutput = "/dev/stdout";

// FailedPrecondition, as in Paddle, if anything is at `path`.
absl::Status RequireAbsent(const std::filesystem::path& path);

// Bytes go to a new file in the target's folder, which Commit renames over the target. Where the
// file system allows, that file has no name until then, so that not even a killed process leaves
// it behind. Errors do not name the path.
class AtomicFile final : public ByteSink {
 public:
  AtomicFile(bool overwrite, bool sync) : overwrite_(overwrite), sync_(sync) {}
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile() override;

  absl::Status Open(const std::filesystem::path& path);
  // Promises that at least `bytes` will be written. Blocks that are set aside at once fill
  // faster: scripts/bench's save case.
  void Reserve(std::uint64_t bytes);

  absl::Status Append(std::span<const std::byte> bytes) override;
  bool can_overwrite() const override { return !target_.empty(); }
  absl::Status Overwrite(std::uint64_t offset, std::span<const std::byte> bytes) override;
  absl::Status Commit();

 private:
  absl::Status Flush();
  absl::Status WriteNext(std::span<const std::byte> bytes);
  absl::Status Publish();
  std::filesystem::path Folder() const;

  bool overwrite_;
  bool sync_;
  FileDescriptor file_;
  std::filesystem::path target_;     // Empty for a pipe or device.
  std::filesystem::path temporary_;  // Empty while the new file has no name of its own.
  std::vector<std::byte> pending_;   // Small appends share a system call.
  std::uint64_t written_ = 0;
  std::uint64_t sent_to_disk_ = 0;
};

}  // namespace loadcombine
