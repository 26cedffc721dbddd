// The CPUs and memory that affinity and control groups leave to a process.
#include <sched.h>

#include <thread>

#include "core/platform/platform.h"
#include "core/platform/unix/cgroups.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

TEST(CpuCount, FollowsAffinity) {
  if (!FeaturesOfPlatform().resource_limits) GTEST_SKIP() << "affinity is unknown";
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(UsableCpus(), 1);
  }).join();
}

TEST(CpuCount, TakesTheTightestVersion2Quota) {
  const TempFolder root;
  root.Write("proc/self/cgroup", "0::/pods/mine\n");
  root.Write("sys/fs/cgroup/pods/mine/cpu.max", "max 100000\n");
  EXPECT_EQ(CgroupCpuQuota(root.path()), std::nullopt);
  root.Write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  root.Write("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  EXPECT_EQ(CgroupCpuQuota(root.path()), 3);
}

TEST(CpuCount, ReadsAVersion1QuotaFromInsideAContainer) {
  const TempFolder root;
  root.Write("proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n");
  root.Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  root.Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(CgroupCpuQuota(root.path()), 1);
}

TEST(UsableMemory, IsTheTightestLimitInEitherVersion) {
  const TempFolder root;
  root.Write("proc/self/cgroup", "nonsense\n4:memory:/docker/abc\n0::/pods/mine\n");
  root.Write("sys/fs/cgroup/pods/mine/memory.max", "max\n");
  EXPECT_EQ(CgroupMemoryLimit(root.path()), std::nullopt);
  root.Write("sys/fs/cgroup/pods/memory.max", "9000\n");
  EXPECT_EQ(CgroupMemoryLimit(root.path()), 9000);
  root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n");
  EXPECT_EQ(CgroupMemoryLimit(root.path()), 7000);

  root.Write("sys/fs/cgroup/memory/memory.memsw.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(CgroupSwapLimit(root.path()), std::nullopt);
  root.Write("sys/fs/cgroup/memory/memory.memsw.limit_in_bytes", "7500\n");
  EXPECT_EQ(CgroupSwapLimit(root.path()), 500);
  root.Write("sys/fs/cgroup/pods/memory.swap.max", "0\n");
  EXPECT_EQ(CgroupSwapLimit(root.path()), 0);
}

TEST(UsableMemory, CountsAContainersPageCacheAsAvailable) {
  const TempFolder root;
  EXPECT_EQ(AvailableMemoryUnder(root.path()), std::nullopt);
  root.Write("proc/meminfo", "MemTotal: 900 kB\nMemFree: 1 kB\nMemAvailable:    100 kB\n");
  EXPECT_EQ(AvailableMemoryUnder(root.path()), 102400);

  root.Write("proc/self/cgroup", "4:memory:/\n0::/pod\n");
  root.Write("sys/fs/cgroup/pod/memory.max", "9000\n");
  root.Write("sys/fs/cgroup/pod/memory.current", "8000\n");
  root.Write("sys/fs/cgroup/pod/memory.stat", "file 7000\ninactive_file 3000\nactive_file 500\n");
  EXPECT_EQ(AvailableMemoryUnder(root.path()), 4500);

  root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n");
  root.Write("sys/fs/cgroup/memory/memory.usage_in_bytes", "6500\n");
  root.Write("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 200\n");
  EXPECT_EQ(AvailableMemoryUnder(root.path()), 700);
}

}  // namespace
}  // namespace loadcombine
