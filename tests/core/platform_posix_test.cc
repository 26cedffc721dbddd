// The parts of the platform seam's contract that take POSIX to test.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cwchar>

#include "core/interruption.h"
#include "core/memory/block_pool.h"
#include "core/platform/child_process.h"
#include "core/platform/file_descriptor.h"
#include "core/platform/platform.h"
#include "loadcombine/core/error.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

TEST(Platform, TellsWhatIsAtAPath) {
  const TempFolder folder;
  const std::string file = folder.Write("sub/file", "x");
  fs::create_symlink("sub", folder / "link");
  fs::create_symlink("loop", folder / "loop");
  EXPECT_EQ(KindOfPath(file).value(), PathKind::kFile);
  EXPECT_EQ(KindOfPath(folder / "link").value(), PathKind::kFolder);
  EXPECT_EQ(KindOfPath(folder / "loop").value(), PathKind::kFile);
  EXPECT_EQ(KindOfPath(file + "/below").value(), PathKind::kAbsent);
  EXPECT_EQ(KindOfPath("/dev/null").value(), PathKind::kOther);
  EXPECT_THAT(ListFolder(folder.path()).value(),
              testing::UnorderedElementsAre("sub", "link", "loop"));
  EXPECT_EQ(ErrorKindOf(ListFolder(folder / "none").status()), ErrorKind::kMissing);
  EXPECT_EQ(ErrorKindOf(FileDescriptor::OpenToRead(folder / "none").status()), ErrorKind::kMissing);
}

TEST(Platform, DecodesUtf8OnlyInsideTheScope) {
  const auto length = [] {
    std::mbstate_t state{};
    return std::mbrlen("\xd0\xb6", 2, &state);
  };
  {
    const Utf8LocaleScope scope;
    EXPECT_EQ(length(), 2);
  }
  EXPECT_NE(length(), 2);
}

TEST(ChildProcess, GivesItsOutputOrIsInterrupted) {
  SKIP_IF_EMULATED("the kernel cannot start this program");
  const std::vector<std::string> words = {"unit_tests", "--gtest_list_tests",
                                          "--gtest_filter=ChildProcess.*"};
  const ProcessResult result = RunThisProgram(words).value();
  EXPECT_THAT(result.output, testing::HasSubstr("GivesItsOutputOrIsInterrupted"));
  EXPECT_EQ(result.exit_status, 0);

  const auto should_stop = [] { return true; };
  const InterruptionScope scope(should_stop);
  EXPECT_TRUE(Fails(RunThisProgram(words), Code::kCancelled));
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1);
}

TEST(ChildProcess, ReportsThatItCouldNotStart) {
  SKIP_IF_EMULATED("the emulator's vfork cannot pass an error back");
  const std::vector<std::string> words = {"unit_tests", std::string(8 << 20, 'x')};
  EXPECT_FALSE(RunThisProgram(words).ok());

  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit none{0, before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
  const bool has_started = RunThisProgram(std::span(words).first(1)).ok();
  setrlimit(RLIMIT_NOFILE, &before);
  EXPECT_FALSE(has_started);
}

TEST(BlockPool, HandsOnABlocksMemoryWhereThePlatformCan) {
  const Buffer memory = MapHugePages(2 * kHugePageBytes).value();
  const Buffer first = memory.Share(memory.data(), kHugePageBytes);
  std::byte* const second = memory.data() + kHugePageBytes;
  BlockPool pool(1);
  EXPECT_FALSE(pool.MoveTo(second));
  EXPECT_TRUE(pool.Keep(first));
  EXPECT_FALSE(pool.Keep(first));
  EXPECT_FALSE(pool.MoveTo(second + 1));

  first.data()[7] = std::byte{1};
  EXPECT_TRUE(pool.Keep(first));
  const bool is_moved = pool.MoveTo(second);
  EXPECT_EQ(second[7], is_moved ? std::byte{1} : std::byte{0});
  EXPECT_EQ(first.data()[7], std::byte{0});
}

TEST(Prefetching, LeavesALimitedAddressSpaceToTheTensors) {
  SKIP_IF_EMULATED("the emulator ignores a limit on the address space");
  rlimit before{};
  getrlimit(RLIMIT_AS, &before);
  const TempFolder folder;
  const FileDescriptor file = FileDescriptor::OpenToRead(folder.Write("f", "x")).value();
  const rlimit limited{std::min(rlim_t{1} << 60, before.rlim_max), before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_AS, &limited), 0);
  EXPECT_FALSE(MapForPrefetch(file.get(), kHugePageBytes).has_value());
  setrlimit(RLIMIT_AS, &before);
}

TEST(ForkWatch, SeesOnlyForksInItsTime) {
  const ForkWatch before;
  EXPECT_FALSE(before.SawFork());
  const pid_t child = fork();
  if (child == 0) _exit(ForkWatch().SawFork() ? 1 : 0);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(before.SawFork());
  EXPECT_FALSE(ForkWatch().SawFork());
}

}  // namespace
}  // namespace loadcombine
