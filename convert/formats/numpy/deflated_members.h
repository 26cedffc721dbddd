// The compressed members of a zip, as sources that can seek.
#pragma once

#include <deque>
#include <map>

#include "convert/archive/archive_reader.h"
#include "core/platform/fork_safe_mutex.h"

namespace loadcombine {

// Deflate can be read only from its start, so a member is inflated whole on its first read, and
// cached until all of it has been served. A slice never gets that far, so the cache also drops its
// oldest members beyond 64 MiB, except for the last two. Held by shared_ptr, and thread-safe.
class DeflatedMembers : public std::enable_shared_from_this<DeflatedMembers> {
 public:
  using Bytes = std::shared_ptr<const std::string>;

  explicit DeflatedMembers(Archive archive);

  // The bytes of the member at `position`, from `start` to its end.
  std::shared_ptr<ByteSource> Open(std::size_t position, const ArchiveEntry& entry,
                                   std::uint64_t start);

  // Verifies the member's CRC too, and adds it to the cache.
  absl::StatusOr<Bytes> Inflate(std::size_t position, std::uint64_t size);
  void Release(const Bytes& bytes);

 private:
  // A reader only moves forwards, so idle ones are kept, by the position of their next member.
  using Readers = std::multimap<std::size_t, std::unique_ptr<ArchiveReader>, std::greater<>>;

  Archive archive_;
  ForkSafeMutex mutex_{&idle_, &cached_, &cached_bytes_};
  Readers idle_;
  std::deque<Bytes> cached_;  // The oldest first.
  std::size_t cached_bytes_ = 0;
};

}  // namespace loadcombine
