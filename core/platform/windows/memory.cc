// Memory and CPUs. Windows commits memory as it grants it, so a request that is too large fails.
#include <malloc.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdint>

#include "core/platform/platform.h"
#include "core/platform/windows/back_end.h"
#include "core/status.h"

namespace loadcombine {
namespace {

absl::Status CannotAllocate(std::size_t bytes) {
  return SystemError(ENOMEM, Cat("cannot allocate ", bytes, " bytes"));
}

// Reserves room to align the range, and commits only the range.
absl::StatusOr<Buffer> CommitAligned(std::size_t bytes, std::size_t alignment) {
  if (bytes > SIZE_MAX - alignment) return CannotAllocate(bytes);
  void* reserved = VirtualAlloc(nullptr, bytes + alignment, MEM_RESERVE, PAGE_NOACCESS);
  if (reserved == nullptr) return CannotAllocate(bytes);

  const std::size_t padding = -reinterpret_cast<std::uintptr_t>(reserved) % alignment;
  Buffer pages(static_cast<std::byte*>(reserved) + padding, bytes,
               [reserved](void*) { VirtualFree(reserved, 0, MEM_RELEASE); });
  if (bytes > 0 && VirtualAlloc(pages.data(), bytes, MEM_COMMIT, PAGE_READWRITE) == nullptr)
    return CannotAllocate(bytes);
  return pages;
}

}  // namespace

std::size_t PageBytes() { return 4096; }  // On x86-64 and Arm alike.

absl::StatusOr<Buffer> AllocateAligned(std::size_t bytes, std::size_t alignment) {
  void* data = _aligned_malloc(std::max<std::size_t>(bytes, 1), alignment);
  if (data == nullptr) return CannotAllocate(bytes);
  return Buffer(data, bytes, [](void* memory) { _aligned_free(memory); });
}

absl::StatusOr<Buffer> MapPages(std::size_t bytes) { return CommitAligned(bytes, PageBytes()); }

// Large pages need a privilege that users lack by default, so these are small ones.
absl::StatusOr<Buffer> MapHugePages(std::size_t bytes) {
  return CommitAligned(bytes, kHugePageBytes);
}

absl::StatusOr<Buffer> AllocateForReads(std::size_t bytes) {
  return AllocateAligned(bytes, kBufferAlignment);
}

void DiscardPages(std::span<std::byte> pages) {
  VirtualFree(pages.data(), pages.size(), MEM_DECOMMIT);
}

// A mask covers one group of 64 CPUs. One that leaves none out is no limit on the other groups.
std::size_t UsableCpus() {
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) && allowed != all && allowed != 0)
    return std::popcount(allowed);
  return std::max<DWORD>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), 1);
}

std::optional<std::uint64_t> AvailableMemory() {
  MEMORYSTATUSEX memory{.dwLength = sizeof memory};
  if (!GlobalMemoryStatusEx(&memory)) return std::nullopt;
  return memory.ullAvailPhys;
}

}  // namespace loadcombine
