// The platform seam: all that the libraries need from an operating system. Outside this folder
// they reach it only through the C++ standard library. Files are in file_descriptor.h, publisher.h
// and read_queue.h, the spelling of paths is in paths.h, a lock is in fork_safe_mutex.h, new
// processes are in child_process.h, and the command's standard streams are in console.h.
// hand_over.h lets another program finish a command.
//
// A back end implements all these headers. windows/ stands alone. unix/ is shared by linux/ and
// posix/, which needs only POSIX.1-2008, MAP_ANON and flock.
//
// A function marked "Optional" serves speed or an early error. A back end may give the stated
// default, and every load and save still gives the same bytes. All functions are thread-safe.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "loadcombine/core/buffer.h"

namespace loadcombine {

// The optional parts that this back end implements. A kernel or file system may still refuse them.
struct PlatformFeatures {
  bool direct_reads = false;     // FileDescriptor::OpenDirect, CountUncached and IsOnNetworkMount.
  bool unnamed_files = false;    // A Publisher's file has no name while it is written.
  bool page_control = false;     // Huge pages, PopulatePages, IsResident and ExcludeFromForks.
  bool resource_limits = false;  // CPU affinity, and MemoryLimitIfExceeded.
};
PlatformFeatures FeaturesOfPlatform();

// Memory.

inline constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

std::size_t PageBytes();

// Heap memory. `alignment` is a power of two, and at least a pointer's size.
absl::StatusOr<Buffer> AllocateAligned(std::size_t bytes, std::size_t alignment);

// A new zeroed mapping. No page is touched yet.
absl::StatusOr<Buffer> MapPages(std::size_t bytes);

// A new zeroed mapping, aligned to kHugePageBytes and backed by huge pages where there are any. A
// partial last one stays in small pages. No page is touched yet.
absl::StatusOr<Buffer> MapHugePages(std::size_t bytes);

// For a buffer that reads fill repeatedly. A disk writes much faster to one huge page than to
// scattered small ones.
absl::StatusOr<Buffer> AllocateForReads(std::size_t bytes);

// Frees the whole pages inside `bytes`, in any private memory. In a mapping of a file they then
// hold the file's bytes again, and elsewhere anything. Optional.
void ReleaseWholePages(std::span<std::byte> bytes);

// Each range below is not empty, and starts on a page.

// Returns part of a MapHugePages mapping to the system. It must not be used again.
void DiscardPages(std::span<std::byte> pages);

// Moves the memory of `from` to `to`, both in MapHugePages mappings, without copying or zeroing it.
// `from` is then as if discarded. Optional: false, with nothing changed.
bool MovePages(std::span<std::byte> from, std::byte* to);

// Faults in pages that are about to be overwritten. Optional.
absl::Status PopulatePages(std::span<std::byte> pages);

// Asks for small pages in part of a MapHugePages mapping. Optional.
void AvoidHugePages(std::span<std::byte> pages);

// Whether a page is known to be in physical memory. Optional: false.
bool IsResident(std::byte* page);

// Leaves part of a mapping out of forked children, so that it is never copied on write. Optional:
// an error.
absl::Status ExcludeFromForks(std::span<std::byte> pages);

// Asks that pages not yet touched come from this NUMA node, unless the thread has a memory policy
// of its own, as from numactl. Optional.
void PreferNumaNode(std::span<std::byte> pages, int node);

// The machine.

// At least 1. Honours CPU affinity and a container's quota, if the back end knows them.
std::size_t UsableCpus();

// The memory and swap that this process could ever have, if `bytes` would not fit in them. Linux
// would grant such a request, and kill the process as it fills the pages. Optional: nothing.
std::optional<std::uint64_t> MemoryLimitIfExceeded(std::uint64_t bytes);

// The memory that could be had now without swapping, which includes the page cache. Honours a
// container's limit. Optional: nothing.
std::optional<std::uint64_t> AvailableMemory();

// Paths and open files. Errors do not name the path.

enum class PathKind : std::uint8_t { kAbsent, kFile, kFolder, kOther };

// Follows links. A path that may not be examined is kFile, so that opening it gives the reason.
absl::StatusOr<PathKind> KindOfPath(const std::filesystem::path& path);

// The names in a folder, without "." and "..", in any order.
absl::StatusOr<std::vector<std::string>> ListFolder(const std::filesystem::path& folder);

// Whether `path` leads to the open file. False if either cannot be examined.
bool IsSameFile(int descriptor, const std::filesystem::path& path);

// True on NFS, SMB, Ceph, Lustre and the like, and on FUSE, which mostly fronts object stores.
// Optional: false.
bool IsOnNetworkMount(int descriptor);

// False where io_uring can report a direct read as whole although its bytes are wrong. FUSE does so
// when its server gives short reads. Optional: false.
bool IsSafeForIoUring(int descriptor);

// At how many of `offsets` the file is known not to be in the page cache. Optional: 0.
std::size_t CountUncached(int descriptor, std::span<const std::uint64_t> offsets);

// Drops the pages of a range that no process has mapped from the page cache. Optional.
void DropFromCache(int descriptor, std::uint64_t offset, std::uint64_t bytes);

// A mapping of the first `bytes` of a file, only for ReadHugePageIntoCache. `bytes` is a multiple
// of kHugePageBytes, and may pass the file's end. Optional: nothing.
std::optional<Buffer> MapForPrefetch(int descriptor, std::uint64_t bytes);

// Reads the kHugePageBytes at `page` in such a mapping into the page cache, as one huge page if the
// file system can. It waits for at least the first page. Any failure is left for a read to find.
void ReadHugePageIntoCache(std::byte* page);

// The process.

std::int64_t ProcessId();

// Nothing if it is not set. On Windows the name and the value are in UTF-8.
std::optional<std::string> FindEnvironmentVariable(const std::string& name);

// The soft limit on open files as it is now, or 0 if it is not known.
std::uint64_t DescriptorLimit();

// Detects a fork() by any thread.
class ForkWatch {
 public:
  ForkWatch();

  // True if a fork may have been under way at any time since construction.
  bool SawFork() const;

 private:
  std::uint64_t forks_ended_;
};

// Loads a shared library for the rest of the process. The error is the loader's own message.
absl::StatusOr<void*> OpenSharedLibrary(const char* name);
// Null if `library` has no such symbol.
void* FindLibrarySymbol(void* library, const char* name);

// Text.

// Shell wildcards: *, ? and [...]. A backslash, a slash and a dot are ordinary characters.
bool MatchesGlob(const std::string& pattern, const std::string& text);

// Makes UTF-8 the calling thread's multibyte encoding while it lives, if the system has it.
class Utf8LocaleScope {
 public:
  Utf8LocaleScope();
  Utf8LocaleScope(const Utf8LocaleScope&) = delete;
  Utf8LocaleScope& operator=(const Utf8LocaleScope&) = delete;
  ~Utf8LocaleScope();

 private:
  void* previous_;
};

}  // namespace loadcombine
