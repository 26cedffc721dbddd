// The stated default of each optional part that only the Linux back end has.
#include "core/platform/file_descriptor.h"
#include "core/platform/platform.h"

namespace loadcombine {

PlatformFeatures FeaturesOfPlatform() { return {}; }

absl::Status PopulatePages(std::span<std::byte>) { return absl::OkStatus(); }
bool MovePages(std::span<std::byte>, std::byte*) { return false; }
void ReleaseWholePages(std::span<std::byte>) {}
void AvoidHugePages(std::span<std::byte>) {}
void PreferNumaNode(std::span<std::byte>, int) {}
bool IsResident(std::byte*) { return false; }

bool IsOnNetworkMount(int) { return false; }
bool IsSafeForIoUring(int) { return false; }
std::size_t CountUncached(int, std::span<const std::uint64_t>) { return 0; }
void DropFromCache(int, std::uint64_t, std::uint64_t) {}
std::optional<Buffer> MapForPrefetch(int, std::uint64_t) { return std::nullopt; }
void ReadHugePageIntoCache(std::byte*) {}

FileDescriptor FileDescriptor::OpenDirect(int) { return {}; }
// Not posix_fallocate, which writes every block where the file system has no faster way.
void FileDescriptor::Preallocate(std::uint64_t, std::uint64_t) const {}
void FileDescriptor::StartWriteback(std::uint64_t) const {}
absl::Status FileDescriptor::AwaitWriteback(std::uint64_t, std::uint64_t) const {
  return absl::OkStatus();
}

}  // namespace loadcombine
