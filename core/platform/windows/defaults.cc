// The optional parts that the Windows back end leaves out. Each gives its stated default.
#include "core/platform/file_descriptor.h"
#include "core/platform/platform.h"
#include "core/platform/read_queue.h"
#include "core/status.h"

namespace loadcombine {
namespace {

absl::StatusOr<std::size_t> ReadEachPart(const QueuedRead& read) {
  LC_ASSIGN_OR_RETURN(const FileDescriptor file, FileDescriptor::Duplicate(read.descriptor));
  std::size_t done = 0;
  for (const std::span<std::byte> part : read.parts) {
    LC_ASSIGN_OR_RETURN(const std::size_t got, file.Read(read.offset + done, part));
    done += got;
    if (got < part.size()) break;
  }
  return done;
}

}  // namespace

PlatformFeatures FeaturesOfPlatform() { return {}; }

void ReleaseWholePages(std::span<std::byte>) {}
bool MovePages(std::span<std::byte>, std::byte*) { return false; }
absl::Status PopulatePages(std::span<std::byte>) { return absl::OkStatus(); }
void AvoidHugePages(std::span<std::byte>) {}
bool IsResident(std::byte*) { return false; }
absl::Status ExcludeFromForks(std::span<std::byte>) { return absl::OkStatus(); }  // There are none.
void PreferNumaNode(std::span<std::byte>, int) {}
std::optional<std::uint64_t> MemoryLimitIfExceeded(std::uint64_t) { return std::nullopt; }

bool IsOnNetworkMount(int) { return false; }
bool IsSafeForIoUring(int) { return false; }
std::size_t CountUncached(int, std::span<const std::uint64_t>) { return 0; }
void DropFromCache(int, std::uint64_t, std::uint64_t) {}
std::optional<Buffer> MapForPrefetch(int, std::uint64_t) { return std::nullopt; }
void ReadHugePageIntoCache(std::byte*) {}

FileDescriptor FileDescriptor::OpenDirect(int) { return {}; }
void FileDescriptor::Preallocate(std::uint64_t, std::uint64_t) const {}
void FileDescriptor::StartWriteback(std::uint64_t) const {}
absl::Status FileDescriptor::AwaitWriteback(std::uint64_t, std::uint64_t) const {
  return absl::OkStatus();
}

std::unique_ptr<ReadRing> ReadRing::Open() { return nullptr; }
ReadQueue::ReadQueue(bool) {}

void ReadQueue::Run(std::span<QueuedRead> reads) {
  for (QueuedRead& read : reads) read.got = ReadEachPart(read).value_or(0);
}

}  // namespace loadcombine
