#include "loadcombine/core/device.h"

#include "core/status.h"
#include "core/upload_policy.h"

namespace loadcombine {
namespace {

absl::StatusOr<Buffer> CheckAllocation(std::size_t bytes, absl::StatusOr<Buffer> buffer) {
  if (!buffer.ok() || buffer->size() >= bytes) return buffer;
  return absl::InternalError(Cat("the context gave ", buffer->size(), " bytes for ", bytes));
}

}  // namespace

absl::Status CheckUploadPolicy(const UploadPolicy& policy) {
  constexpr std::size_t kSlotStep = 64 << 10;
  constexpr std::size_t kMaxSlotBytes = 256 << 20;
  const std::size_t bytes = policy.slot_bytes;
  if (bytes > 0 && bytes <= kMaxSlotBytes && bytes % kSlotStep == 0) return absl::OkStatus();
  return InvalidArgument("slot_bytes is ", bytes, ", not a multiple of 64 KiB up to 256 MiB");
}

absl::StatusOr<Buffer> Device::Allocate(std::size_t bytes) const {
  return CheckAllocation(bytes, calls_->allocate(context_, bytes));
}

absl::StatusOr<Buffer> Device::AllocateStaging(std::size_t bytes) const {
  if (calls_->allocate_staging == nullptr) return CPUContext::Allocate(bytes);
  return CheckAllocation(bytes, calls_->allocate_staging(context_, bytes));
}

UploadPolicy Device::GetUploadPolicy() const {
  if (calls_->get_upload_policy == nullptr) return {};
  UploadPolicy policy = calls_->get_upload_policy(context_);
  if (calls_->copy_to_device_as_half == nullptr) policy.cast_on_device = false;
  return policy;
}

absl::Status Device::CopyToDeviceAsHalf(void* to, const void* from, std::size_t count) const {
  if (calls_->copy_to_device_as_half == nullptr) {
    return Unsupported("this context cannot cast on its device");
  }
  return calls_->copy_to_device_as_half(context_, to, from, count);
}

absl::StatusOr<Fence> Device::Mark() const {
  if (!has_fences()) return Fence([device = *this] { return device.Wait(); });
  return calls_->mark(context_);
}

}  // namespace loadcombine
