// The base of the sources that cannot seek.
#pragma once

#include <vector>

#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {

// Keeps only what was peeked at and not yet skipped. Payloads go straight to their destination.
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

 private:
  absl::StatusOr<std::size_t> Pull(std::span<std::byte> out);
  absl::StatusOr<std::size_t> CopyKept(std::uint64_t offset, std::span<std::byte> out) const;
  std::uint64_t kept_from() const { return pulled_ - kept_.size(); }

  std::uint64_t pulled_ = 0;
  bool ended_ = false;
  std::vector<std::byte> kept_;  // The last bytes pulled.
};

}  // namespace loadcombine
