#include "core/cast/half_variants.h"

#include <Eigen/Core>
#include <cstdint>
#include <cstring>

#include "core/once.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace loadcombine {
namespace {

void CastPortable(const std::byte* from, std::byte* to, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    float value = 0;
    std::memcpy(&value, from + i * 4, 4);
    const auto bits = Eigen::numext::bit_cast<std::uint16_t>(Eigen::half(value));
    std::memcpy(to + i * 2, &bits, 2);
  }
}

#if defined(__x86_64__)

__attribute__((target("avx,f16c"))) void CastF16c(const std::byte* from, std::byte* to,
                                                  std::size_t count) {
  for (; count >= 8; count -= 8, from += 32, to += 16) {
    const __m256 values = _mm256_loadu_ps(reinterpret_cast<const float*>(from));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to),
                     _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
  }
  CastPortable(from, to, count);
}

__attribute__((target("avx512f"))) void CastAvx512(const std::byte* from, std::byte* to,
                                                   std::size_t count) {
  constexpr __mmask16 kAllLanes = 0xffff;
  for (; count >= 16; count -= 16, from += 64, to += 32) {
    _mm256_storeu_si256(
        reinterpret_cast<__m256i*>(to),
        _mm512_maskz_cvtps_ph(kAllLanes, _mm512_loadu_ps(from), _MM_FROUND_TO_NEAREST_INT));
  }
  CastPortable(from, to, count);
}

#elif defined(__aarch64__)

void CastNeon(const std::byte* from, std::byte* to, std::size_t count) {
  for (; count >= 8; count -= 8, from += 32, to += 16) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(from);
    const float16x4_t low = vcvt_f16_f32(vreinterpretq_f32_u8(vld1q_u8(bytes)));
    const float16x8_t both = vcvt_high_f16_f32(low, vreinterpretq_f32_u8(vld1q_u8(bytes + 16)));
    vst1q_u8(reinterpret_cast<std::uint8_t*>(to), vreinterpretq_u8_f16(both));
  }
  CastPortable(from, to, count);
}

#endif

}  // namespace

const CpuDispatch<CastFunction>& HalfVariants() {
  // clang-format off
  return Once([] {
    return CpuDispatch<CastFunction>("LOADCOMBINE_CAST", {
#if defined(__x86_64__)
        {"avx512", CastAvx512, CpuFeature::kAvx512},
        {"f16c", CastF16c, CpuFeature::kF16c},
#elif defined(__aarch64__)
        {"neon", CastNeon},
#endif
        {"portable", CastPortable}});
  });
  // clang-format on
}

}  // namespace loadcombine
