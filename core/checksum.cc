#include "core/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/cpu_dispatch.h"
#include "core/once.h"
#include "core/status.h"

namespace loadcombine {

std::uint64_t Xxh3(std::span<const std::byte> bytes, std::uint64_t seed) {
  // clang-format off
  const auto& dispatch = Once([] {
    return CpuDispatch<decltype(&Xxh3Avx2)>(/*variable=*/nullptr, {
#if defined(__x86_64__)
        {"avx2", Xxh3Avx2, CpuFeature::kAvx2},
#endif
        {"portable", XXH3_64bits_withSeed}});
  });
  // clang-format on
  return dispatch.chosen()->run(bytes.data(), bytes.size(), seed);
}

std::string Xxh128Hex(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return Cat(absl::Hex(hash.high64, absl::kZeroPad16), absl::Hex(hash.low64, absl::kZeroPad16));
}

}  // namespace loadcombine
