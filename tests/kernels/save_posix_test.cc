// Saves that meet POSIX links, modes, devices and limits.
#include <sys/resource.h>

#include <csignal>

#include "tests/support/support.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

void LimitFileSize(rlim_t bytes) {
  const rlimit limit{bytes, bytes};
  setrlimit(RLIMIT_FSIZE, &limit);
}

TEST(SaveCombine, FollowsALinkAndKeepsTheMode) {
  const TempFolder folder;
  constexpr auto kMode = fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_write;
  fs::permissions(folder.Write("real", "old"), kMode);
  fs::create_symlink("real", folder / "link");
  ASSERT_OK(SaveFloats(folder / "link", {1}));
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(folder.Read("real"), FloatRecord({1}));
  EXPECT_EQ(fs::status(folder / "real").permissions(), kMode);
  EXPECT_THAT(folder.List(), ElementsAre("link", "real"));
}

TEST(SaveCombine, ReportsAFullDevice) {
  EXPECT_TRUE(Fails(SaveFloats("/dev/full", {1}), Code::kUnavailable, {"No space left"}));
}

TEST(SaveCombineDeathTest, AFailedWriteLeavesTheOldFileAndNoLitter) {
  const TempFolder folder;
  const std::string path = folder.Write("w", "old");
  const auto save_on_a_full_disk = [&] {
    std::signal(SIGXFSZ, SIG_IGN);
    LimitFileSize(1000);
    _exit(Fails(SaveFloats(path, std::vector<float>(1000)), Code::kUnavailable, {"too large"}) ? 0
                                                                                               : 1);
  };
  EXPECT_EXIT(save_on_a_full_disk(), testing::ExitedWithCode(0), "");
  EXPECT_EQ(folder.Read("w"), "old");
  EXPECT_THAT(folder.List(), ElementsAre("w"));
}

TEST(SaveCombine, RefusesAPathThatWouldLeadElsewhere) {
  const TempFolder folder;
  folder.Write("w", "old");
  EXPECT_TRUE(Fails(SaveFloats(folder / "new/../w", {1}), Code::kUnavailable, {"No such file"}));
  for (const std::string& path : {folder / "new/", folder / "w\0x"s}) {
    EXPECT_TRUE(Fails(SaveFloats(path, {1}), Code::kInvalidArgument, {"not the name of a file"}));
  }
  EXPECT_TRUE(Fails(SaveFloats(folder.path(), {1}), Code::kUnavailable, {"Is a directory"}));
  FILE* open = std::fopen(folder.Write("gone", "").c_str(), "r");
  fs::remove(folder / "gone");
  EXPECT_TRUE(Fails(SaveFloats("/dev/fd/" + std::to_string(fileno(open)), {1}),
                    Code::kInvalidArgument, {"no name"}));
  std::fclose(open);
  EXPECT_EQ(folder.Read("w"), "old");
  EXPECT_THAT(folder.List(), ElementsAre("w"));
}

}  // namespace
}  // namespace loadcombine
