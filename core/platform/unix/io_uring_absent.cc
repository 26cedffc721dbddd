// ReadRing in a build without liburing.
#include "core/platform/read_queue.h"

namespace loadcombine {

std::unique_ptr<ReadRing> ReadRing::Open() { return nullptr; }

}  // namespace loadcombine
