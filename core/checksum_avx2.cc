// Compiled with -mavx2, since xxHash picks its code at compile time. Use no inline function here
// but xxHash's static ones, or the linker could give other files an AVX2 copy.
#include "core/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace loadcombine {

std::uint64_t Xxh3Avx2(const void* bytes, std::size_t size, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes, size, seed);
}

}  // namespace loadcombine
