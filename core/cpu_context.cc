#include "loadcombine/core/cpu_context.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "core/status.h"

namespace loadcombine {

absl::StatusOr<Buffer> CPUContext::Allocate(std::size_t bytes) {
  void* data = nullptr;
  if (const int error = posix_memalign(&data, kBufferAlignment, std::max<std::size_t>(bytes, 1))) {
    return SystemError(error, Cat("cannot allocate ", bytes, " bytes"));
  }
  return Buffer(data, bytes, [](void* memory) { std::free(memory); });
}

absl::Status CPUContext::CopyToDevice(void* to, const void* from, std::size_t bytes) {
  if (bytes > 0) std::memcpy(to, from, bytes);
  return absl::OkStatus();
}

absl::Status CPUContext::CopyToHost(void* to, const void* from, std::size_t bytes) {
  return CopyToDevice(to, from, bytes);
}

}  // namespace loadcombine
