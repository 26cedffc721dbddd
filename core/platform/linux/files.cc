// The Linux back end's files.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <optional>
#include <thread>

#include "core/platform/platform.h"
#include "core/platform/unix/back_end.h"
#include "core/status.h"

namespace loadcombine {
namespace {

constexpr std::uint32_t kFuseFileSystem = 0x65735546;

constexpr auto kNetworkFileSystems = std::to_array<std::uint32_t>({
    0x6969,      // NFS
    0xff534d42,  // CIFS
    0xfe534d42,  // SMB 2
    0x00c36400,  // Ceph
    0x0bd00bd0,  // Lustre
    0x47504653,  // GPFS
    0x19830326,  // BeeGFS
    0x01021997,  // 9P
    kFuseFileSystem,
});

// A name for an open file, even one that has no other, or whose name another file has taken.
std::filesystem::path ProcPathOf(int descriptor) { return Cat("/proc/self/fd/", descriptor); }

// To a process that may not write a file, mincore reports every page as cached. A page past the end
// detects that, and the result is then nothing.
std::optional<std::size_t> CountByMincore(int descriptor, std::span<const std::uint64_t> offsets) {
  struct stat info {};
  if (fstat(descriptor, &info) != 0) return std::nullopt;
  const std::size_t page = PageBytes();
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

// Only a fallback, since the call also starts a small read.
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

bool IsSafeForIoUring(int descriptor) {
  struct statfs mount {};
  return fstatfs(descriptor, &mount) == 0 &&
         static_cast<std::uint32_t>(mount.f_type) != kFuseFileSystem;
}

std::size_t CountUncached(int descriptor, std::span<const std::uint64_t> offsets) {
  if (const auto count = CountByMincore(descriptor, offsets)) return *count;
  return std::count_if(offsets.begin(), offsets.end(),
                       [&](std::uint64_t offset) { return WouldWait(descriptor, offset); });
}

void DropFromCache(int descriptor, std::uint64_t offset, std::uint64_t bytes) {
  posix_fadvise(descriptor, static_cast<off_t>(offset), static_cast<off_t>(bytes),
                POSIX_FADV_DONTNEED);
}

// Since Linux 5.18, a fault in such a mapping reads a whole huge page, and the next one ahead. With
// MADV_RANDOM, ordinary reads of it would read ahead in small pages, and take a third longer.
std::optional<Buffer> MapForPrefetch(int descriptor, std::uint64_t bytes) {
  // Under `ulimit -v`, the tensors may need the address space.
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY)
    return std::nullopt;
  void* mapping = mmap(nullptr, bytes, PROT_READ, FileMappingFlags(), descriptor, 0);
  if (mapping == MAP_FAILED) return std::nullopt;
  Buffer buffer(mapping, bytes, [bytes](void* data) { munmap(data, bytes); });
  if (madvise(mapping, bytes, MADV_HUGEPAGE) != 0) return std::nullopt;
  return buffer;
}

// Unlike a touch, populating gives an error and not SIGBUS. MADV_WILLNEED starts to read what that
// left, as when the first page was cached. The page is unmapped again, or it would count as the
// process's memory.
void ReadHugePageIntoCache(std::byte* page) {
  constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ, which older headers lack.
  madvise(page, 1, kPopulateRead);
  madvise(page, kHugePageBytes, MADV_WILLNEED);
  madvise(page, kHugePageBytes, MADV_DONTNEED);
}

// No swap is reserved for the mapping.
int FileMappingFlags() { return MAP_PRIVATE | MAP_NORESERVE; }

FileDescriptor FileDescriptor::OpenDirect(int descriptor) {
  return OpenWithFlags(ProcPathOf(descriptor), O_RDONLY | O_DIRECT);
}

// A failure is left for the writes to find, since a file system that compresses may have room.
void FileDescriptor::Preallocate(std::uint64_t offset, std::uint64_t bytes) const {
  fallocate(fd_, 0, static_cast<off_t>(offset), static_cast<off_t>(bytes));
}

void FileDescriptor::StartWriteback(std::uint64_t offset) const {
  sync_file_range(fd_, static_cast<off_t>(offset), 0, SYNC_FILE_RANGE_WRITE);
}

// A kernel, a file system or a sandbox may refuse the call, which leaves the waiting to Sync.
absl::Status FileDescriptor::AwaitWriteback(std::uint64_t offset, std::uint64_t bytes) const {
  constexpr std::array kRefusals = {EACCES, EINTR, EINVAL, ENOSYS, ENOTSUP, EPERM, ESPIPE};
  const int result = sync_file_range(fd_, static_cast<off_t>(offset), static_cast<off_t>(bytes),
                                     SYNC_FILE_RANGE_WAIT_BEFORE);
  if (result == 0 || std::ranges::count(kRefusals, errno) > 0) return absl::OkStatus();
  return SystemError(errno, "cannot write");
}

// Before Linux 6.13, file times come from the coarse clock.
void AwaitNextFileTime(std::chrono::nanoseconds changed) {
  timespec now{};
  while (clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0 && NanosecondsOf(now) == changed) {
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

std::size_t ReadScattered(const QueuedRead& read) {
  const IoVectors vectors = IoVectorsOf(read);
  const ssize_t got = preadv(read.descriptor, vectors.data(), static_cast<int>(vectors.size()),
                             static_cast<off_t>(read.offset));
  return std::max<ssize_t>(got, 0);
}

// Linking an unnamed file needs a privilege, except through /proc, which must therefore be mounted.
FileDescriptor CreateUnnamedFile(const std::filesystem::path& folder, mode_t mode) {
  FileDescriptor file = OpenWithFlags(folder, O_TMPFILE | O_WRONLY, mode);
  if (file.valid() && access(ProcPathOf(file.get()).c_str(), F_OK) == 0) return file;
  return {};
}

bool LinkUnnamedFile(const FileDescriptor& file, const std::filesystem::path& name) {
  const std::filesystem::path self = ProcPathOf(file.get());
  return linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

bool RenameIfAbsent(const std::filesystem::path& from, const std::filesystem::path& to) {
  return renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0;
}

}  // namespace loadcombine
