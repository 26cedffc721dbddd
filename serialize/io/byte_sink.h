// Where a file that is being written goes.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <span>
#include <string>

namespace loadcombine {

class ByteSink {
 public:
  virtual ~ByteSink() = default;

  virtual absl::Status Append(std::span<const std::byte> bytes) = 0;

  // Replaces bytes that were appended. A pipe cannot.
  virtual bool can_overwrite() const { return true; }
  virtual absl::Status Overwrite(std::uint64_t offset, std::span<const std::byte> bytes) = 0;
};

struct StringSink final : ByteSink {
  absl::Status Append(std::span<const std::byte> bytes) override {
    file.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return absl::OkStatus();
  }
  absl::Status Overwrite(std::uint64_t offset, std::span<const std::byte> bytes) override {
    file.replace(offset, bytes.size(), reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return absl::OkStatus();
  }

  std::string file;
};

}  // namespace loadcombine
