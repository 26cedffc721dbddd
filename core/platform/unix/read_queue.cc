#include "core/platform/read_queue.h"

#include <cstdlib>
#include <string_view>

#include "core/platform/unix/back_end.h"

namespace loadcombine {

ReadQueue::ReadQueue(bool use_io_uring) {
  const char* setting = std::getenv("LOADCOMBINE_IO_URING");
  const bool is_turned_off = setting != nullptr && std::string_view(setting) == "0";
  if (use_io_uring && !is_turned_off) ring_ = ReadRing::Open();
}

void ReadQueue::Run(std::span<QueuedRead> reads) {
  if (ring_) {
    reads = reads.subspan(ring_->Run(reads));
    if (!reads.empty()) ring_.reset();
  }
  for (QueuedRead& read : reads) read.got = ReadScattered(read);
}

}  // namespace loadcombine
