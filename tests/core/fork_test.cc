// Locks and one-time values in a child that was forked while another thread held them.
#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <mutex>
#include <thread>

#include "core/once.h"
#include "core/platform/fork_safe_mutex.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

bool IsTrueInAChild(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(ForkSafeMutex, LetsOneThreadInAtATime) {
  ForkSafeMutex mutex;
  int count = 0;
  const auto add = [&] {
    for (int i = 0; i < 2000; ++i) {
      const std::lock_guard lock(mutex);
      const int before = count;
      if (i % 100 == 0) std::this_thread::yield();
      count = before + 1;
    }
  };
  { const std::array threads = {std::jthread(add), std::jthread(add), std::jthread(add)}; }
  EXPECT_EQ(count, 6000);
}

TEST(ForkSafeMutex, IsTakenOverInAChildAndResetsOnlyWhatWasInUse) {
  if (kIsSanitized) GTEST_SKIP() << "a sanitizer's own locks are not fork-safe";
  std::vector<int> cache = {1, 2, 3};
  ForkSafeMutex mutex(&cache);
  const auto size = [&] {
    const std::lock_guard lock(mutex);
    return cache.size();
  };
  EXPECT_TRUE(IsTrueInAChild([&] { return size() == 3; }));

  std::latch is_held(1), may_go_on(1);
  const std::jthread holder([&] {
    const std::lock_guard lock(mutex);
    is_held.count_down();
    may_go_on.wait();
  });
  is_held.wait();
  EXPECT_TRUE(
      IsTrueInAChild([&] { return size() == 0 && IsTrueInAChild([&] { return !size(); }); }));
  may_go_on.count_down();
  EXPECT_EQ(size(), 3);
}

TEST(Once, MakesItsValueAgainInAChildForkedMeanwhile) {
  if (kIsSanitized) GTEST_SKIP() << "a sanitizer's own locks are not fork-safe";
  const pid_t parent = getpid();
  std::latch has_begun(1), may_go_on(1);
  const auto maker = [&] {
    return Once([&] {
      if (getpid() != parent) return getpid();
      has_begun.count_down();
      may_go_on.wait();
      return parent;
    });
  };
  std::jthread first(maker);
  has_begun.wait();
  EXPECT_TRUE(IsTrueInAChild([&] { return maker() == getpid(); }));
  may_go_on.count_down();
  first.join();
  EXPECT_TRUE(IsTrueInAChild([&] { return maker() == parent; }));
}

}  // namespace
}  // namespace loadcombine
