#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>

#include "core/platform/platform.h"

namespace loadcombine {
namespace {

constexpr auto kNetworkFileSystems = std::to_array<std::uint32_t>({
    0x6969,      // NFS
    0xff534d42,  // CIFS
    0xfe534d42,  // SMB 2
    0x00c36400,  // Ceph
    0x0bd00bd0,  // Lustre
    0x47504653,  // GPFS
    0x19830326,  // BeeGFS
    0x01021997,  // 9P
    0x65735546,  // FUSE
});

// Nothing where mincore does not tell: to a process that may not write a file, it calls every page
// cached, even one past the end.
std::optional<std::size_t> CountByMincore(int descriptor, std::span<const std::uint64_t> offsets) {
  struct stat info {};
  if (fstat(descriptor, &info) != 0) return std::nullopt;
  const auto page = static_cast<std::size_t>(getpagesize());
  const std::size_t past_end = info.st_size + (std::size_t{1} << 30);  // Beyond any large folio.
  void* mapping = mmap(nullptr, past_end + 1, PROT_NONE, MAP_PRIVATE, descriptor, 0);
  if (mapping == MAP_FAILED) return std::nullopt;
  const auto is_uncached = [&](std::uint64_t offset) {
    unsigned char state = 0;
    return mincore(static_cast<char*>(mapping) + offset / page * page, 1, &state) == 0 &&
           (state & 1) == 0;
  };
  std::optional<std::size_t> count;
  if (is_uncached(past_end)) count = std::count_if(offsets.begin(), offsets.end(), is_uncached);
  munmap(mapping, past_end + 1);
  return count;
}

// The second choice, since asking also starts a small read.
bool WouldWait(int descriptor, std::uint64_t offset) {
  char byte = 0;
  const iovec into{&byte, 1};
  return preadv2(descriptor, &into, 1, static_cast<off_t>(offset), RWF_NOWAIT) < 0 &&
         errno == EAGAIN;
}

}  // namespace

bool IsOnNetworkMount(int descriptor) {
  struct statfs mount {};
  return fstatfs(descriptor, &mount) == 0 &&
         std::count(kNetworkFileSystems.begin(), kNetworkFileSystems.end(),
                    static_cast<std::uint32_t>(mount.f_type)) > 0;
}

std::size_t CountUncached(int descriptor, std::span<const std::uint64_t> offsets) {
  if (const auto count = CountByMincore(descriptor, offsets)) return *count;
  return std::count_if(offsets.begin(), offsets.end(),
                       [&](std::uint64_t offset) { return WouldWait(descriptor, offset); });
}

}  // namespace loadcombine
