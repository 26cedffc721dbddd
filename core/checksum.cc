#include "core/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/status.h"

namespace loadcombine {

std::uint64_t Xxh3(std::span<const std::byte> bytes, std::uint64_t seed) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return Xxh3Avx2(bytes.data(), bytes.size(), seed);
#endif
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::string Xxh128Hex(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return Cat(absl::Hex(hash.high64, absl::kZeroPad16), absl::Hex(hash.low64, absl::kZeroPad16));
}

}  // namespace loadcombine
