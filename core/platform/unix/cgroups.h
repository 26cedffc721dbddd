// The limits of a container, from control groups of version 1 or 2.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace loadcombine {

// The tightest limit on this process's control group or one above it: in whole CPUs, rounded up,
// and in bytes. `root` is where /proc and /sys are found.
std::optional<std::uint64_t> CgroupCpuQuota(const std::filesystem::path& root);
std::optional<std::uint64_t> CgroupMemoryLimit(const std::filesystem::path& root);
std::optional<std::uint64_t> CgroupSwapLimit(const std::filesystem::path& root);

// AvailableMemory, for a test's own /proc and /sys.
std::optional<std::uint64_t> AvailableMemoryUnder(const std::filesystem::path& root);

}  // namespace loadcombine
