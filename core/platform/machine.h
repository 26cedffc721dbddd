// How much of the machine this process can really use.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>

namespace loadcombine {

// At least 1. Honours CPU affinity and a container's quota, which hardware_concurrency ignores.
std::size_t UsableCpus();

// The memory and swap that this process could ever have, if `bytes` would not fit in them. Linux
// would grant such a request, and kill the process as it fills the pages.
std::optional<std::uint64_t> MemoryIfLessThan(std::uint64_t bytes);

// The tightest limit on this process's control group or one above it: in whole CPUs, rounded up,
// and in bytes. `root` is where /proc and /sys are found.
std::optional<std::uint64_t> CgroupCpuQuota(const std::filesystem::path& root);
std::optional<std::uint64_t> CgroupMemoryLimit(const std::filesystem::path& root);
std::optional<std::uint64_t> CgroupSwapLimit(const std::filesystem::path& root);

}  // namespace loadcombine
