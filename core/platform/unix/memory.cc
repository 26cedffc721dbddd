#include <sys/mman.h>

#include <cerrno>
#include <cstdint>

#include "core/platform/platform.h"
#include "core/status.h"
#include "loadcombine/core/cpu_context.h"

namespace loadcombine {

absl::StatusOr<Buffer> MapHugePages(std::size_t bytes) {
  const std::size_t reserved = bytes + kHugePageBytes;
  void* mapping =
      mmap(nullptr, reserved, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return SystemError(errno, Cat("cannot allocate ", bytes, " bytes"));
  std::byte* start = static_cast<std::byte*>(mapping) +
                     -reinterpret_cast<std::uintptr_t>(mapping) % kHugePageBytes;
  madvise(start, bytes - bytes % kHugePageBytes, MADV_HUGEPAGE);  // A refusal costs only speed.
  return Buffer(start, bytes, [mapping, reserved](void*) { munmap(mapping, reserved); });
}

absl::StatusOr<Buffer> AllocateForReads(std::size_t bytes) {
  return bytes < kHugePageBytes ? CPUContext::Allocate(bytes) : MapHugePages(bytes);
}

}  // namespace loadcombine
