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

namespace loadcombine {

inline constexpr const char* kStandardOutput = "/dev/stdout";

// Bytes go to a new file, which takes the target's place on Commit. A pipe or a device is written
// to directly. Errors do not name the path. For one thread.
class AtomicFile final : public ByteSink {
 public:
  AtomicFile(bool overwrite, bool sync) : overwrite_(overwrite), sync_(sync) {}

  absl::Status Open(const std::filesystem::path& path);
  // Promises that at least `bytes` will be written. Preallocated blocks are written faster; see the
  // save case in scripts/bench.
  void Reserve(std::uint64_t bytes);

  absl::Status Append(std::span<const std::byte> bytes) override;
  bool can_overwrite() const override { return !publisher_.is_stream(); }
  absl::Status Overwrite(std::uint64_t offset, std::span<const std::byte> bytes) override;
  absl::Status Commit();

 private:
  absl::Status Flush();
  absl::Status WriteNext(std::span<const std::byte> bytes);

  bool overwrite_;
  bool sync_;
  FileDescriptor file_;
  Publisher publisher_;
  std::vector<std::byte> pending_;  // Small appends share a system call.
  std::uint64_t written_ = 0;
  std::uint64_t sent_to_disk_ = 0;
};

}  // namespace loadcombine
