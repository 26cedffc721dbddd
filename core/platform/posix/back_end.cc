// The plain POSIX back end. Most of its optional parts are in generic/defaults.cc.
#include "core/platform/unix/back_end.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <thread>

#include "core/platform/platform.h"
#include "core/status.h"

namespace loadcombine {

// posix_madvise cannot free pages, but a new mapping in their place does.
void DiscardPages(std::span<std::byte> pages) {
  std::ignore = mmap(pages.data(), pages.size(), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0);
}

void PreferHugePages(std::span<std::byte>) {}
absl::Status ExcludeFromForks(std::span<std::byte>) {
  return Unsupported("cannot exclude memory from forks");
}

std::size_t AllowedCpus() { return std::thread::hardware_concurrency(); }
std::optional<InstalledMemory> FindInstalledMemory() { return std::nullopt; }

int FileMappingFlags() { return MAP_PRIVATE; }

// POSIX does not give the tick of file times. This waits for two of the longest usual one, 10 ms.
void AwaitNextFileTime(std::chrono::nanoseconds changed) {
  constexpr std::chrono::milliseconds kTwoTicks{20};
  timespec now{};
  if (clock_gettime(CLOCK_REALTIME, &now) != 0) return;
  const std::chrono::nanoseconds age = NanosecondsOf(now) - changed;
  if (age.count() >= 0 && age < kTwoTicks) std::this_thread::sleep_for(kTwoTicks - age);
}

std::size_t ReadScattered(const QueuedRead& read) {
  std::size_t done = 0;
  for (const std::span<std::byte> part : read.parts) {
    const ssize_t got =
        pread(read.descriptor, part.data(), part.size(), static_cast<off_t>(read.offset + done));
    if (got < 0) return 0;
    done += static_cast<std::size_t>(got);
    if (static_cast<std::size_t>(got) < part.size()) break;
  }
  return done;
}

FileDescriptor CreateUnnamedFile(const std::filesystem::path&, mode_t) { return {}; }

bool LinkUnnamedFile(const FileDescriptor&, const std::filesystem::path&) {
  errno = ENOSYS;
  return false;
}

bool RenameIfAbsent(const std::filesystem::path&, const std::filesystem::path&) {
  errno = ENOSYS;
  return false;
}

}  // namespace loadcombine
