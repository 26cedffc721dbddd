// The compressed members of a zip, as sources that can seek.
#pragma once

#include <map>
#include <mutex>

#include "convert/archive/archive_reader.h"

namespace loadcombine {

// Deflate can be read only from its start, so a member is inflated whole on its first read. It is
// dropped once as many bytes have been read as the caller needs of it. A load thus holds about one
// member for each thread, and inflates them in parallel. Held by shared_ptr, and thread-safe.
class DeflatedMembers : public std::enable_shared_from_this<DeflatedMembers> {
 public:
  explicit DeflatedMembers(Archive archive);

  // The bytes of the member at `position`, from `start` to its end.
  std::shared_ptr<ByteSource> Open(std::size_t position, const ArchiveEntry& entry,
                                   std::uint64_t start);

  // Verifies the member's CRC too.
  absl::StatusOr<std::string> Inflate(std::size_t position, std::uint64_t size);

 private:
  // A reader only moves forwards, so idle ones are kept, by the position of their next member.
  using Readers = std::multimap<std::size_t, std::unique_ptr<ArchiveReader>, std::greater<>>;

  Archive archive_;
  std::mutex mutex_;
  Readers idle_;
};

}  // namespace loadcombine
