// The CPUs and memory that this process may use.
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <sched.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "core/platform/linux/cgroups.h"
#include "core/platform/platform.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

// No limit is written as "max" in version 2 and as -1 in version 1.
std::optional<std::uint64_t> QuotaOf(const fs::path& group) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (std::ifstream version2(group / "cpu.max"); version2) {
    version2 >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return (quota - 1) / period + 1;
}

std::optional<std::uint64_t> MemoryLimitOf(const fs::path& group) {
  for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
    if (std::uint64_t bytes = 0; std::ifstream(group / file) >> bytes) return bytes;
  }
  return std::nullopt;
}

// Version 1 bounds memory and swap together.
std::optional<std::uint64_t> SwapLimitOf(const fs::path& group) {
  std::uint64_t bytes = 0;
  if (std::ifstream(group / "memory.swap.max") >> bytes) return bytes;
  if (!(std::ifstream(group / "memory.memsw.limit_in_bytes") >> bytes)) return std::nullopt;
  constexpr std::uint64_t kNoLimit = std::uint64_t{1} << 62;
  if (bytes > kNoLimit) return std::nullopt;
  return bytes - std::min(bytes, MemoryLimitOf(group).value_or(0));
}

std::optional<std::uint64_t> Tightest(const fs::path& root, const std::string& controller,
                                      decltype(&QuotaOf) limit_of) {
  std::optional<std::uint64_t> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // id:controllers:path, with no controllers in version 2.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    if (!fields[1].empty() && !absl::StrContains("," + fields[1] + ",", "," + controller + ","))
      continue;
    const fs::path mount = root / "sys/fs/cgroup" / fields[1];
    for (fs::path group = fs::path(fields[2]).relative_path();; group = group.parent_path()) {
      if (const auto quota = limit_of(mount / group)) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
      if (group.empty()) break;
    }
  }
  return tightest;
}

// Reading control groups takes as long as loading a small model, so what they say is remembered.
// Zero is for not yet read. A function's static would hold a lock, which a fork could strand.
constinit std::atomic<std::uint64_t> known_cpu_quota = 0;
constinit std::atomic<std::uint64_t> known_memory = 0;

}  // namespace

std::optional<std::uint64_t> CgroupCpuQuota(const fs::path& root) {
  return Tightest(root, "cpu", QuotaOf);
}

std::optional<std::uint64_t> CgroupMemoryLimit(const fs::path& root) {
  return Tightest(root, "memory", MemoryLimitOf);
}

std::optional<std::uint64_t> CgroupSwapLimit(const fs::path& root) {
  return Tightest(root, "memory", SwapLimitOf);
}

std::size_t UsableCpus() {
  if (known_cpu_quota == 0) known_cpu_quota = CgroupCpuQuota("/").value_or(UINT64_MAX);
  cpu_set_t allowed;
  const std::size_t cpus = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                               ? static_cast<std::size_t>(CPU_COUNT(&allowed))
                               : std::thread::hardware_concurrency();
  return std::clamp<std::uint64_t>(cpus, 1, known_cpu_quota);
}

// A refusal always rests on a fresh reading, since a container can be given more while it runs.
std::optional<std::uint64_t> MemoryIfLessThan(std::uint64_t bytes) {
  constexpr std::uint64_t kAlwaysThere = 16 << 20;
  struct sysinfo machine {};
  if (bytes <= std::max<std::uint64_t>(kAlwaysThere, known_memory) || sysinfo(&machine) != 0) {
    return std::nullopt;
  }
  const std::uint64_t installed = std::uint64_t{machine.totalram} * machine.mem_unit;
  const std::uint64_t swap = std::uint64_t{machine.totalswap} * machine.mem_unit;
  const std::uint64_t memory = std::min(installed, CgroupMemoryLimit("/").value_or(installed)) +
                               std::min(swap, CgroupSwapLimit("/").value_or(swap));
  known_memory = memory;
  return memory < bytes ? std::optional(memory) : std::nullopt;
}

}  // namespace loadcombine
