// A payload that has to be brought to host memory before it can be written, as from a GPU.
#pragma once

#include <algorithm>

#include "core/status.h"
#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {

// The write loop uses it only on the calling thread, and writes straight from what Stage returns.
class StagedSource : public ByteSource {
 public:
  StagedSource(std::string name, std::uint64_t size) : ByteSource(std::move(name)), size_(size) {}

  // The range is within the source. The result is valid until the next call to any staged source of
  // the same save, so they can share their memory.
  virtual absl::StatusOr<std::span<const std::byte>> Stage(std::uint64_t offset,
                                                           std::size_t bytes) = 0;

  std::optional<std::uint64_t> size() const final { return size_; }

  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) final {
    if (offset >= size_) return 0;
    const std::size_t count = std::min<std::uint64_t>(out.size(), size_ - offset);
    LC_ASSIGN_OR_RETURN(const std::span<const std::byte> staged, Stage(offset, count));
    std::copy(staged.begin(), staged.end(), out.begin());
    return count;
  }

 private:
  std::uint64_t size_;
};

}  // namespace loadcombine
