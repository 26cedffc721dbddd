// What the shared code in this folder and the linux/ and posix/ back ends need from each other.
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <optional>

#include "core/platform/file_descriptor.h"
#include "core/platform/read_queue.h"

namespace loadcombine {

// Shared.

// open(2). Invalid, with errno set, on failure.
FileDescriptor OpenWithFlags(const std::filesystem::path& path, int flags, mode_t mode = 0);

inline std::chrono::nanoseconds NanosecondsOf(const timespec& time) {
  constexpr std::time_t kWrap = std::time_t{1} << 32;  // Keeps any time from overflowing.
  return std::chrono::seconds(time.tv_sec % kWrap) + std::chrono::nanoseconds(time.tv_nsec);
}

using IoVectors = std::array<iovec, std::tuple_size_v<decltype(QueuedRead::parts)>>;

inline IoVectors IoVectorsOf(const QueuedRead& read) {
  IoVectors vectors{};
  for (std::size_t i = 0; i < vectors.size(); ++i) {
    vectors[i] = {read.parts[i].data(), read.parts[i].size()};
  }
  return vectors;
}

// Defined by each back end. Those that return bool set errno when they fail.

// The mmap flags for a private mapping of a file, few of whose pages will be written to.
int FileMappingFlags();
void PreferHugePages(std::span<std::byte> pages);

// The CPUs that the process may run on, and the machine's memory, both before a container's limits.
struct InstalledMemory {
  std::uint64_t ram;
  std::uint64_t swap;
};
std::size_t AllowedCpus();
std::optional<InstalledMemory> FindInstalledMemory();

// Makes one read, and returns the value for its `got`.
std::size_t ReadScattered(const QueuedRead& read);

// A new file that has no name until LinkUnnamedFile gives it one. Invalid if there are none.
FileDescriptor CreateUnnamedFile(const std::filesystem::path& folder, mode_t mode);
bool LinkUnnamedFile(const FileDescriptor& file, const std::filesystem::path& name);

// Fails with EEXIST if `to` exists, and with EINVAL or ENOSYS if there is no such rename.
bool RenameIfAbsent(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace loadcombine
