#include "serialize/io/background_prefetcher.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <memory>
#include <string>
#include <thread>

#include "core/platform/platform.h"
#include "serialize/io/prefetcher.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

class BackgroundPrefetching : public testing::Test {
 protected:
  static constexpr std::uint64_t kPage = kHugePageBytes;
  static constexpr std::uint64_t kPages = 20;

  void SetUp() override {
    source_ = OpenFile(folder_.Write("cold", std::string(kPages * kPage, 'x'))).value();
    fsync(source_->file_region()->descriptor);
    DropFromCache(source_->file_region()->descriptor, 0, 0);
    if (!Prefetcher::For(*source_) || IsCached(0))
      GTEST_SKIP() << "the temporary folder has no cold files, or the platform no prefetching";
  }

  bool IsCached(std::uint64_t page) const {
    return CountUncached(source_->file_region()->descriptor, std::array{page * kPage}) == 0;
  }

  bool BecomeCached(std::uint64_t begin, std::uint64_t end) const {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    while (begin < end && std::chrono::steady_clock::now() < deadline) {
      if (IsCached(begin)) {
        ++begin;
      } else {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
    }
    return begin == end;
  }

  TempFolder folder_;
  std::shared_ptr<ByteSource> source_;
};

TEST_F(BackgroundPrefetching, ReadsWhatIsAskedForAndStillWanted) {
  SKIP_IF_EMULATED("the emulator ignores madvise");
  BackgroundPrefetcher prefetcher(source_);
  EXPECT_TRUE(prefetcher.Request(kPage, 4 * kPage, /*user=*/{}));
  EXPECT_TRUE(prefetcher.Request(10 * kPage + 1, 3 * kPage, source_));
  prefetcher.Request(8 * kPage, UINT64_MAX, source_);  // It overlaps, and passes the end.

  EXPECT_TRUE(BecomeCached(8, kPages));
  for (std::uint64_t page = 0; page < 8; ++page) EXPECT_FALSE(IsCached(page)) << page;
  EXPECT_FALSE(prefetcher.Request(10 * kPage, 3 * kPage, source_));
}

TEST_F(BackgroundPrefetching, LeavesShortRangesAndMemoryAlone) {
  BackgroundPrefetcher prefetcher(source_);
  EXPECT_FALSE(prefetcher.Request(kPage, 4096, source_));
  EXPECT_FALSE(prefetcher.Request((kPages + 1) * kPage, kPage, source_));
  EXPECT_FALSE(BackgroundPrefetcher(OwnMemory(std::string(kPage, 'x'))).Request(0, kPage, source_));
}

TEST_F(BackgroundPrefetching, OutlivesItsPrefetcher) {
  SKIP_IF_EMULATED("the emulator ignores madvise");
  EXPECT_TRUE(BackgroundPrefetcher(source_).Request(0, kPages * kPage, source_));
  EXPECT_TRUE(BecomeCached(0, kPages));
}

}  // namespace
}  // namespace loadcombine
