// How many threads this process can really run at once.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

namespace loadcombine {

// At least 1. Honours CPU affinity and a container's quota, which hardware_concurrency ignores.
std::size_t UsableCpus();

// The tightest CPU quota on this process's control group or one above it, rounded up to whole
// CPUs. `root` is where /proc and /sys are found.
std::optional<std::size_t> CgroupCpuQuota(const std::filesystem::path& root);

}  // namespace loadcombine
