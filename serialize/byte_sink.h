// Where a file that is being written goes.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <span>

namespace loadcombine {

class ByteSink {
 public:
  virtual ~ByteSink() = default;

  virtual absl::Status Append(std::span<const std::byte> bytes) = 0;

  // Replaces bytes that were appended. A pipe cannot.
  virtual bool can_overwrite() const { return true; }
  virtual absl::Status Overwrite(std::uint64_t offset, std::span<const std::byte> bytes) = 0;
};

}  // namespace loadcombine
