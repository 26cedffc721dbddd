// Heap memory and anonymous mappings.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdlib>

#include "core/platform/platform.h"
#include "core/platform/unix/back_end.h"
#include "core/status.h"

namespace loadcombine {

std::size_t PageBytes() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

absl::StatusOr<Buffer> AllocateAligned(std::size_t bytes, std::size_t alignment) {
  void* data = nullptr;
  if (const int error = posix_memalign(&data, alignment, std::max<std::size_t>(bytes, 1))) {
    return SystemError(error, Cat("cannot allocate ", bytes, " bytes"));
  }
  return Buffer(data, bytes, [](void* memory) { std::free(memory); });
}

absl::StatusOr<Buffer> MapPages(std::size_t bytes) {
  void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (mapping == MAP_FAILED) return SystemError(errno, Cat("cannot allocate ", bytes, " bytes"));
  return Buffer(mapping, bytes, [bytes](void* data) { munmap(data, bytes); });
}

absl::StatusOr<Buffer> MapHugePages(std::size_t bytes) {
  const std::size_t reserved = bytes + kHugePageBytes;
  void* mapping = mmap(nullptr, reserved, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (mapping == MAP_FAILED) return SystemError(errno, Cat("cannot allocate ", bytes, " bytes"));

  const std::size_t padding = -reinterpret_cast<std::uintptr_t>(mapping) % kHugePageBytes;
  std::byte* start = static_cast<std::byte*>(mapping) + padding;
  PreferHugePages({start, bytes - bytes % kHugePageBytes});
  return Buffer(start, bytes, [mapping, reserved](void*) { munmap(mapping, reserved); });
}

absl::StatusOr<Buffer> AllocateForReads(std::size_t bytes) {
  return bytes < kHugePageBytes ? AllocateAligned(bytes, kBufferAlignment) : MapHugePages(bytes);
}

}  // namespace loadcombine
