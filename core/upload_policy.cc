#include "core/upload_policy.h"

#include "core/status.h"

namespace loadcombine {

absl::Status CheckUploadPolicy(const UploadPolicy& policy) {
  constexpr std::size_t kStep = 64 << 10;
  constexpr std::size_t kLargestSlot = 256 << 20;
  if (policy.slot_bytes > 0 && policy.slot_bytes <= kLargestSlot &&
      policy.slot_bytes % kStep == 0) {
    return absl::OkStatus();
  }
  return InvalidArgument("slot_bytes is ", policy.slot_bytes,
                         ", not a multiple of 64 KiB up to 256 MiB");
}

}  // namespace loadcombine
