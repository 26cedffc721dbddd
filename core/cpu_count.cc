#include "core/cpu_count.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

// No limit is written as "max" in version 2 and as -1 in version 1.
std::optional<std::size_t> QuotaOf(const fs::path& group) {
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

}  // namespace

std::optional<std::size_t> CgroupCpuQuota(const fs::path& root) {
  std::optional<std::size_t> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // id:controllers:path, with no controllers in version 2.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    if (!fields[1].empty() && !absl::StrContains("," + fields[1] + ",", ",cpu,")) continue;
    const fs::path mount = root / "sys/fs/cgroup" / fields[1];
    for (fs::path group = fs::path(fields[2]).relative_path();; group = group.parent_path()) {
      if (const auto quota = QuotaOf(mount / group)) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
      if (group.empty()) break;
    }
  }
  return tightest;
}

std::size_t UsableCpus() {
  static const std::optional<std::size_t> quota = CgroupCpuQuota("/");
  cpu_set_t allowed;
  const std::size_t cpus = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                               ? static_cast<std::size_t>(CPU_COUNT(&allowed))
                               : std::thread::hardware_concurrency();
  return std::max<std::size_t>(1, std::min(cpus, quota.value_or(cpus)));
}

}  // namespace loadcombine
