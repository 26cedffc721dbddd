// The platform seam's batched reads: several in flight from one thread.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace loadcombine {

// One scatter read: consecutive bytes of a file, into parts that may be empty.
struct QueuedRead {
  int descriptor;
  std::uint64_t offset;
  std::array<std::span<std::byte>, 3> parts;
  std::size_t got = 0;  // May be short. Stays 0 after any failure.
};

// The system's queue of asynchronous reads.
class ReadRing {
 public:
  // Optional: null.
  static std::unique_ptr<ReadRing> Open();

  virtual ~ReadRing() = default;

  // Submits the reads in order, waits for those that were accepted, and returns their number. If
  // that is not all, the ring must not be used again.
  virtual std::size_t Run(std::span<QueuedRead> reads) = 0;
};

// Uses io_uring. The reads run one after another if the build lacks it, the system refuses it (as
// in many containers), or the environment has LOADCOMBINE_IO_URING=0. For one thread.
class ReadQueue {
 public:
  static constexpr std::size_t kDepth = 32;

  explicit ReadQueue(bool use_io_uring = true);

  bool is_asynchronous() const { return ring_ != nullptr; }

  // Takes up to kDepth reads. None is in flight when this returns.
  void Run(std::span<QueuedRead> reads);

 private:
  std::unique_ptr<ReadRing> ring_;
};

}  // namespace loadcombine
