#include "loadcombine/core/cpu_context.h"

#include <cstring>

#include "core/platform/platform.h"

namespace loadcombine {

absl::StatusOr<Buffer> CPUContext::Allocate(std::size_t bytes) {
  return AllocateAligned(bytes, kBufferAlignment);
}

absl::Status CPUContext::CopyToDevice(void* to, const void* from, std::size_t bytes) {
  if (bytes > 0) std::memcpy(to, from, bytes);
  return absl::OkStatus();
}

absl::Status CPUContext::CopyToHost(void* to, const void* from, std::size_t bytes) {
  return CopyToDevice(to, from, bytes);
}

}  // namespace loadcombine
