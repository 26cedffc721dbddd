// ReadRing on io_uring.
#include <liburing.h>

#include <algorithm>
#include <thread>

#include "core/platform/read_queue.h"
#include "core/platform/unix/back_end.h"

namespace loadcombine {
namespace {

class IoUring final : public ReadRing {
 public:
  IoUring() : is_open_(io_uring_queue_init(ReadQueue::kDepth, &ring_, 0) == 0) {}
  IoUring(const IoUring&) = delete;
  IoUring& operator=(const IoUring&) = delete;
  ~IoUring() override {
    if (is_open_) io_uring_queue_exit(&ring_);
  }

  bool is_open() const { return is_open_; }

  std::size_t Run(std::span<QueuedRead> reads) override {
    std::array<IoVectors, ReadQueue::kDepth> vectors{};
    for (std::size_t i = 0; i < reads.size(); ++i) {
      vectors[i] = IoVectorsOf(reads[i]);
      io_uring_sqe* entry = io_uring_get_sqe(&ring_);
      io_uring_prep_readv(entry, reads[i].descriptor, vectors[i].data(), vectors[i].size(),
                          reads[i].offset);
      io_uring_sqe_set_data(entry, &reads[i]);
    }

    const int submitted = std::max(io_uring_submit(&ring_), 0);
    for (int i = 0; i < submitted; ++i) AwaitOne();
    return submitted;
  }

 private:
  // The kernel writes to a read's buffers until it completes, so this must not give up. Completions
  // appear in shared memory even if the call that waits for them fails.
  void AwaitOne() {
    io_uring_cqe* completion = nullptr;
    while (io_uring_wait_cqe(&ring_, &completion) != 0) std::this_thread::yield();
    static_cast<QueuedRead*>(io_uring_cqe_get_data(completion))->got = std::max(completion->res, 0);
    io_uring_cqe_seen(&ring_, completion);
  }

  io_uring ring_{};
  bool is_open_;
};

}  // namespace

std::unique_ptr<ReadRing> ReadRing::Open() {
  auto ring = std::make_unique<IoUring>();
  if (!ring->is_open()) return nullptr;
  return ring;
}

}  // namespace loadcombine
