// The platform seam's contract, which every back end must keep.
#include "core/platform/platform.h"

#include <cstdlib>
#include <cstring>
#include <fstream>

#include "core/platform/file_descriptor.h"
#include "core/platform/read_queue.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

TEST(Platform, KnowsAFileUnderAnyName) {
  const TempFolder folder;
  const FileDescriptor file = FileDescriptor::OpenToRead(folder.Write("a", "x")).value();
  fs::create_hard_link(folder / "a", folder / "b");
  EXPECT_TRUE(IsSameFile(file.get(), folder / "b"));
  EXPECT_FALSE(IsSameFile(file.get(), folder.Write("c", "x")));
  EXPECT_FALSE(IsSameFile(file.get(), folder / "none"));
}

TEST(Platform, GivesAWriteALaterTimeAfterTheWait) {
  const TempFolder folder;
  const std::string path = folder.Write("f", "a");
  for (int i = 0; i < 5; ++i) {
    const FileInfo before = InfoOfPath(path, "").value();
    AwaitNextFileTime(before.changed);
    std::ofstream(path) << "b";
    EXPECT_GT(InfoOfPath(path, "").value().changed.count(), before.changed.count());
  }
}

TEST(Platform, ScattersQueuedReadsWithOrWithoutARing) {
  const TempFolder folder;
  const FileDescriptor file = FileDescriptor::OpenToRead(folder.Write("f", "0123456789")).value();
  for (const bool use_io_uring : {false, true}) {
    std::string text(12, '.');
    const std::span<std::byte> out = std::as_writable_bytes(std::span(text));
    std::array<QueuedRead, 3> reads = {{
        {file.get(), 1, {out.subspan(3, 2), {}, out.subspan(0, 2)}},
        {file.get(), 7, {out.subspan(6, 1), out.subspan(8, 3), {}}},
        {-1, 0, {out.subspan(11, 1)}},
    }};
    ReadQueue queue(use_io_uring);
    EXPECT_TRUE(use_io_uring || !queue.is_asynchronous());
    queue.Run(reads);
    EXPECT_EQ(text, "34.12.7.89..");
    EXPECT_THAT((std::array{reads[0].got, reads[1].got, reads[2].got}),
                testing::ElementsAre(4, 3, 0));
  }
}

TEST(Platform, MatchesShellWildcardsWithoutEscapes) {
  EXPECT_TRUE(MatchesGlob("*.w_[0-2]", ".a/b.w_1"));
  EXPECT_FALSE(MatchesGlob("*.w_[!0-2]", "b.w_1"));
  EXPECT_TRUE(MatchesGlob("a\\?", "a\\b"));
  EXPECT_FALSE(MatchesGlob("a\\?", "a?"));
  EXPECT_TRUE(MatchesGlob("*a*b[[:digit:]x-]*", "abab-"));
  EXPECT_FALSE(MatchesGlob("*a*b[[:digit:]x-]", "ab1y"));
  EXPECT_TRUE(MatchesGlob("[]a][!]]w[0", "]aw[0"));
  EXPECT_FALSE(MatchesGlob("W*", "w"));
  const Utf8LocaleScope locale;
  EXPECT_TRUE(MatchesGlob("权?.?", "权重.😀"));
}

}  // namespace
}  // namespace loadcombine
