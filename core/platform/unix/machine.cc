// The CPUs and memory that this process may use. Control groups are read as ordinary files, which a
// system without them simply lacks.
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <string>
#include <vector>

#include "core/platform/platform.h"
#include "core/platform/unix/back_end.h"
#include "core/platform/unix/cgroups.h"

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

// The number after `key` in a file with a key and a number on each line.
std::optional<std::uint64_t> NumberAfter(const std::string& key, const fs::path& file) {
  std::ifstream lines(file);
  for (std::string word; lines >> word;) {
    if (std::uint64_t number = 0; word == key && lines >> number) return number;
  }
  return std::nullopt;
}

// The limit, less all that is charged to the group but its page cache.
std::optional<std::uint64_t> AvailableMemoryOf(const fs::path& group) {
  const std::optional<std::uint64_t> limit = MemoryLimitOf(group);
  if (!limit) return std::nullopt;
  std::uint64_t used = 0;
  std::string prefix;
  if (!(std::ifstream(group / "memory.current") >> used)) {
    std::ifstream(group / "memory.usage_in_bytes") >> used;
    prefix = "total_";
  }
  for (const char* list : {"active_file", "inactive_file"})
    used -= std::min(used, NumberAfter(prefix + list, group / "memory.stat").value_or(0));
  return *limit - std::min(*limit, used);
}

// The lowest `limit_of` over the process's groups for `controller`, and all their ancestors.
std::optional<std::uint64_t> TightestLimit(const fs::path& root, const std::string& controller,
                                           decltype(&QuotaOf) limit_of) {
  std::optional<std::uint64_t> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // id:controllers:path, with no controllers in version 2.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    if (!fields[1].empty() && !absl::StrContains("," + fields[1] + ",", "," + controller + ",")) {
      continue;
    }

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

// Reading control groups takes as long as loading a small model, so the results are cached. Zero
// means not yet read. A function's static would take a lock, which a fork could leave locked.
constinit std::atomic<std::uint64_t> known_cpu_quota = 0;
constinit std::atomic<std::uint64_t> known_memory = 0;

}  // namespace

std::optional<std::uint64_t> CgroupCpuQuota(const fs::path& root) {
  return TightestLimit(root, "cpu", QuotaOf);
}

std::optional<std::uint64_t> CgroupMemoryLimit(const fs::path& root) {
  return TightestLimit(root, "memory", MemoryLimitOf);
}

std::optional<std::uint64_t> CgroupSwapLimit(const fs::path& root) {
  return TightestLimit(root, "memory", SwapLimitOf);
}

std::optional<std::uint64_t> AvailableMemoryUnder(const fs::path& root) {
  const std::optional<std::uint64_t> kib = NumberAfter("MemAvailable:", root / "proc/meminfo");
  if (!kib) return std::nullopt;
  return std::min(*kib << 10,
                  TightestLimit(root, "memory", AvailableMemoryOf).value_or(UINT64_MAX));
}

std::optional<std::uint64_t> AvailableMemory() { return AvailableMemoryUnder("/"); }

std::size_t UsableCpus() {
  if (known_cpu_quota == 0) known_cpu_quota = CgroupCpuQuota("/").value_or(UINT64_MAX);
  return std::clamp<std::uint64_t>(AllowedCpus(), 1, known_cpu_quota);
}

// The cache only ever says that memory suffices, since a container can be given more while it runs.
std::optional<std::uint64_t> MemoryLimitIfExceeded(std::uint64_t bytes) {
  constexpr std::uint64_t kAlwaysAvailable = 16 << 20;
  if (bytes <= std::max<std::uint64_t>(kAlwaysAvailable, known_memory)) return std::nullopt;
  const std::optional<InstalledMemory> installed = FindInstalledMemory();
  if (!installed) return std::nullopt;

  const std::uint64_t memory =
      std::min(installed->ram, CgroupMemoryLimit("/").value_or(UINT64_MAX)) +
      std::min(installed->swap, CgroupSwapLimit("/").value_or(UINT64_MAX));
  known_memory = memory;
  return memory < bytes ? std::optional(memory) : std::nullopt;
}

}  // namespace loadcombine
