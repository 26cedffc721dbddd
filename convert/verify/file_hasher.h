// Hashes a file from the reads that a load makes anyway.
#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "convert/verify/hasher.h"
#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {

// A hash takes a file's bytes in order. So threads read side by side, and then take turns at the
// hash, the lowest offset first. A read that finds a gap before it fills that by a read of its own,
// and what no read has reached is left to Advance. The hash is right whatever the order of the
// reads, and each byte is read once if they come in order.
class FileHasher {
 public:
  explicit FileHasher(std::shared_ptr<ByteSource> file) : file_(std::move(file)) {}

  // Until this call, reads only pass through. Make it while none is under way, and for a stream
  // before the first. Later calls have no effect.
  void Start(const std::vector<HashAlgorithm>& algorithms);

  // As ByteSource::Read. This, Advance and the two getters after it are thread-safe.
  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out);

  // Reads and hashes the next few MiB. Errors name the file.
  absl::Status Advance();

  bool is_under_way() const { return is_under_way_; }  // From Start to the end of the file.
  std::uint64_t hashed_bytes() const { return position_; }

  // At the end of the file, for one of Start's algorithms.
  std::string Hex(HashAlgorithm algorithm) const { return hashers_.at(algorithm).Hex(); }

  const std::shared_ptr<ByteSource>& file() const { return file_; }

 private:
  class Turn;

  // These two are for the thread whose turn it is.
  absl::Status HashUpTo(std::uint64_t offset);
  void Consume(std::span<const std::byte> bytes, bool is_last);

  std::shared_ptr<ByteSource> file_;
  std::map<HashAlgorithm, Hasher> hashers_;
  std::vector<std::byte> scratch_;
  std::atomic<std::uint64_t> position_ = 0;
  std::atomic<bool> is_under_way_ = false;

  std::mutex mutex_;  // Guards `queue_` and `is_turn_taken_`.
  std::condition_variable turn_has_ended_;
  std::multiset<std::uint64_t> queue_;  // The offsets of the reads that want a turn, or have it.
  bool is_turn_taken_ = false;
};

// The hasher's file, read through the hasher. It keeps the file's mapping and direct reads, whose
// bytes are left to Advance.
std::shared_ptr<ByteSource> SourceThrough(const std::shared_ptr<FileHasher>& hasher);

}  // namespace loadcombine
