#include "core/memory/arena.h"

#include <sys/mman.h>

#include <cstring>

#include "tests/support/support.h"

namespace loadcombine {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""us;

constexpr std::size_t kBlock = Arena::kBlockBytes;

// One character for each block: '#' if its first page is in memory.
std::string Residency(std::byte* base, std::size_t blocks) {
  std::string picture;
  for (std::size_t block = 0; block < blocks; ++block) {
    unsigned char resident = 0;
    EXPECT_EQ(mincore(base + block * kBlock, 1, &resident), 0);
    picture += (resident & 1) != 0 ? '#' : '.';
  }
  return picture;
}

TEST(Arena, GivesBlocksBackAsTheirBuffersDie) {
  std::shared_ptr<Arena> arena = Arena::Create(Arena::kMinMappedBytes).value();
  Buffer before = arena->Take(0, 2 * kBlock + 64);
  const Buffer small = arena->Take(2 * kBlock + 64, 64);
  Buffer after = arena->Take(2 * kBlock + 128, 4 * kBlock - 128);
  ASSERT_OK(arena->Prepare(0, 6 * kBlock));
  arena.reset();
  std::byte* base = before.data();
  std::memset(base, 7, 6 * kBlock);

  EXPECT_EQ(Residency(base, 6), "######");
  after = Buffer();
  EXPECT_EQ(Residency(base, 6), "###...");
  before = Buffer();
  EXPECT_EQ(Residency(base, 6), "..#...");
  EXPECT_EQ(small.data()[0], std::byte{7});
  EXPECT_EQ(small.data()[63], std::byte{7});
}

TEST(Arena, ReportsASizeThatNoMachineHas) {
  EXPECT_TRUE(Fails(Arena::Create(std::size_t{1} << 59), Code::kResourceExhausted));
}

TEST(PagePolicy, BacksOffWhileHugePagesAreSlowAndComesBackWhenTheyAreFast) {
  PagePolicy policy(0);
  EXPECT_EQ(policy.SmallBlocksAfter(0, 200us), 0);
  EXPECT_EQ(policy.SmallBlocksAfter(1, 7ms), 4);
  EXPECT_EQ(policy.SmallBlocksAfter(5, 7ms), 0) << "a block of small pages says nothing";
  EXPECT_EQ(policy.SmallBlocksAfter(6, 7ms), 32);
  EXPECT_EQ(policy.SmallBlocksAfter(39, 200us), 0);
  EXPECT_EQ(policy.SmallBlocksAfter(40, 7ms), 4);
}

TEST(PagePolicy, PaysForSlowHugePagesOnlyInACycleOfLoads) {
  ReloadHistory history;
  ReloadHistory::Time now;
  const auto reload_after = [&](std::chrono::milliseconds pause) {
    history.Freed(100, now);
    return history.Allocating(now += pause);
  };
  EXPECT_EQ(history.Allocating(now), 0);
  EXPECT_EQ(reload_after(10ms), 0);
  EXPECT_EQ(reload_after(10ms), 100);
  EXPECT_EQ(reload_after(10ms), 100);
  EXPECT_EQ(history.Allocating(now), 0) << "nothing was freed";
  EXPECT_EQ(reload_after(10ms), 0);
  EXPECT_EQ(reload_after(4000ms), 0);

  PagePolicy policy(100);
  EXPECT_EQ(policy.SmallBlocksAfter(99, 7ms), 0);
  EXPECT_EQ(policy.SmallBlocksAfter(100, 7ms), 4);
}

}  // namespace
}  // namespace loadcombine
