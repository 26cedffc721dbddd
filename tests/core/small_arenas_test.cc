#include "core/memory/small_arenas.h"

#include <cstring>

#include "core/platform/platform.h"
#include "tests/support/support.h"

namespace loadcombine {
namespace {

Buffer FilledSmallArena(std::size_t bytes, std::size_t fill) {
  Buffer arena = AllocateSmallArena(bytes).value();
  std::memset(arena.data(), static_cast<int>(fill), bytes);
  return arena;
}

// The sizes reach the heap, shared mappings and mappings of their own.
TEST(SmallArenas, AreAlignedAndKeepTheirBytesWhileNeighboursComeAndGo) {
  constexpr std::size_t kSizes[] = {100, 70'000, 700'000, 1'500'000};
  std::vector<Buffer> arenas(120);
  for (std::size_t step = 1; step <= 3; ++step) {
    for (std::size_t i = 0; i < arenas.size(); i += step) arenas[i] = {};
    for (std::size_t i = 0; i < arenas.size(); i += step)
      arenas[i] = FilledSmallArena(kSizes[(i + step) % 4], i);

    for (std::size_t i = 0; i < arenas.size(); ++i) {
      const Buffer& arena = arenas[i];
      const std::size_t alignment = arena.size() < kMinPagedBytes ? kBufferAlignment : PageBytes();
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(arena.data()) % alignment, 0) << i;
      const std::string expected(arena.size(), static_cast<char>(i));
      EXPECT_EQ(std::memcmp(arena.data(), expected.data(), arena.size()), 0) << i;
    }
  }
}

}  // namespace
}  // namespace loadcombine
