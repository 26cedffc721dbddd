// Several reads in flight from one thread.
#pragma once

#include <sys/uio.h>

#include <array>
#include <cstdint>
#include <memory>
#include <span>

struct io_uring;

namespace loadcombine {

// One preadv. Parts may be empty.
struct QueuedRead {
  int descriptor;
  std::uint64_t offset;
  std::array<iovec, 3> parts;
  std::size_t got = 0;  // Stays 0 after any failure.
};

// Uses io_uring. Where that is refused, as in many containers, or LOADCOMBINE_IO_URING is 0, the
// reads run one after another. For one thread.
class ReadQueue {
 public:
  static constexpr std::size_t kDepth = 32;

  explicit ReadQueue(bool use_io_uring = true);

  bool is_asynchronous() const { return ring_ != nullptr; }

  // Takes up to kDepth reads. None is in flight when this returns.
  void Run(std::span<QueuedRead> reads);

 private:
  struct CloseRing {
    void operator()(io_uring* ring) const;
  };

  std::unique_ptr<io_uring, CloseRing> ring_;
};

}  // namespace loadcombine
