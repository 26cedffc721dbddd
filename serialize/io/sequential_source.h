// The base of the sources that cannot seek.
#pragma once

#include <cstdint>
#include <vector>

#include "core/platform/fork_safe_mutex.h"
#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {

// How much to read at a time from a source that feeds a decompressor.
inline constexpr std::size_t kStreamingBytes = 128 << 10;

// Buffers only what was peeked at and not yet skipped. Payloads go straight to their destination.
// A subclass that decodes another source passes that as the upstream.
//
// A read that fails, is interrupted or is cut off by a fork leaves the subclass at an unknown
// place. The next read then rewinds it, or fails if that cannot be done.
class SequentialSource : public ByteSource {
 public:
  using ByteSource::ByteSource;

  std::optional<std::uint64_t> size() const final { return std::nullopt; }
  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) final;
  absl::StatusOr<std::size_t> Peek(std::uint64_t offset, std::span<std::byte> out) final;
  absl::StatusOr<std::uint64_t> SkipTo(std::uint64_t offset) final;

 protected:
  // Reads the next bytes of the stream. Short only at its end.
  virtual absl::StatusOr<std::size_t> ReadNext(std::span<std::byte> out) = 0;

  // Goes back to the start, for a source that can. This makes any order of reads work, slowly.
  virtual absl::Status Rewind() {
    return absl::FailedPreconditionError("a stream can be read only once");
  }

 private:
  absl::Status RewindFor(std::uint64_t offset);
  absl::StatusOr<std::uint64_t> Skip(std::uint64_t offset);
  absl::StatusOr<std::size_t> Pull(std::span<std::byte> out);
  absl::StatusOr<std::size_t> ReadInSteps(std::span<std::byte> out);
  absl::Status Resume();
  std::size_t CopyBuffered(std::uint64_t offset, std::span<std::byte> out) const;
  std::uint64_t buffer_start() const { return pulled_ - buffer_.size(); }

  std::uint64_t pulled_ = 0;
  bool ended_ = false;
  std::vector<std::byte> buffer_;  // The last bytes pulled.
  bool is_at_pulled_ = true;  // Whether the subclass is known to have given just `pulled_` bytes.
  absl::Status last_failure_;
  ForkSafeMutex mutex_{&ended_, &buffer_, &is_at_pulled_, &last_failure_};
};

}  // namespace loadcombine
