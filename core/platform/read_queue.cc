#include "core/platform/read_queue.h"

#include <liburing.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>
#include <thread>

namespace loadcombine {
namespace {

// The kernel writes to a read's buffers until it completes, so there is no giving up. Completions
// appear in shared memory even if waiting for them is refused.
void AwaitOne(io_uring& ring) {
  io_uring_cqe* completion = nullptr;
  while (io_uring_wait_cqe(&ring, &completion) != 0) std::this_thread::yield();
  static_cast<QueuedRead*>(io_uring_cqe_get_data(completion))->got = std::max(completion->res, 0);
  io_uring_cqe_seen(&ring, completion);
}

// Returns how many of the first reads were made.
std::size_t RunAtOnce(io_uring& ring, std::span<QueuedRead> reads) {
  for (QueuedRead& read : reads) {
    io_uring_sqe* entry = io_uring_get_sqe(&ring);
    io_uring_prep_readv(entry, read.descriptor, read.parts.data(), read.parts.size(), read.offset);
    io_uring_sqe_set_data(entry, &read);
  }
  const int submitted = std::max(io_uring_submit(&ring), 0);
  for (int i = 0; i < submitted; ++i) AwaitOne(ring);
  return submitted;
}

}  // namespace

void ReadQueue::CloseRing::operator()(io_uring* ring) const {
  io_uring_queue_exit(ring);
  delete ring;
}

ReadQueue::ReadQueue(bool use_io_uring) {
  if (!use_io_uring) return;
  const char* setting = std::getenv("LOADCOMBINE_IO_URING");
  if (setting != nullptr && std::string_view(setting) == "0") return;
  auto ring = std::make_unique<io_uring>();
  if (io_uring_queue_init(kDepth, ring.get(), 0) == 0) ring_.reset(ring.release());
}

void ReadQueue::Run(std::span<QueuedRead> reads) {
  if (ring_) {
    reads = reads.subspan(RunAtOnce(*ring_, reads));
    if (!reads.empty()) ring_.reset();  // It still holds the entries that were not taken.
  }
  for (QueuedRead& read : reads) {
    const ssize_t got =
        preadv(read.descriptor, read.parts.data(), static_cast<int>(read.parts.size()),
               static_cast<off_t>(read.offset));
    read.got = std::max<ssize_t>(got, 0);
  }
}

}  // namespace loadcombine
