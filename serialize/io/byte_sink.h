// Where a file that is being written goes.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <span>
#include <string>

namespace loadcombine {

class ByteSink {
 public:
  virtual ~ByteSink() = default;

  // Promises that at least `bytes` will be appended in all.
  virtual absl::Status Reserve(std::uint64_t /*bytes*/) { return absl::OkStatus(); }

  virtual absl::Status Append(std::span<const std::byte> bytes) = 0;
  // Appends a few KiB, and returns the sink's own copy, which is valid until its next call. That is
  // what the file gets, even if another thread is changing `bytes`.
  virtual absl::StatusOr<std::span<const std::byte>> AppendCopy(
      std::span<const std::byte> bytes) = 0;

  // Replaces bytes that were appended. A pipe cannot.
  virtual bool can_overwrite() const { return true; }
  virtual absl::Status Overwrite(std::uint64_t offset, std::span<const std::byte> bytes) = 0;
};

struct StringSink final : ByteSink {
  absl::Status Append(std::span<const std::byte> bytes) override {
    file.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return absl::OkStatus();
  }
  absl::StatusOr<std::span<const std::byte>> AppendCopy(std::span<const std::byte> bytes) override {
    file.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return std::as_bytes(std::span(file)).last(bytes.size());
  }
  absl::Status Overwrite(std::uint64_t offset, std::span<const std::byte> bytes) override {
    file.replace(offset, bytes.size(), reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return absl::OkStatus();
  }

  std::string file;
};

}  // namespace loadcombine
