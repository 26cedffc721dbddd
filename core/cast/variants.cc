// Among float32, float16 and bfloat16, each instruction set has one loop: load a vector as float32,
// and store it as the new type. Only a vector with a NaN or a value out of range takes more steps.
// The other pairs are the scalar definition, which the compiler vectorises for that set.
#include "core/cast/variants.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "core/cast/float_formats.h"
#include "core/cast/float_mode.h"
#include "core/once.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace loadcombine {
namespace floats {
namespace {

template <typename Format>
constexpr std::size_t kBytes = sizeof(typename Format::Storage);

template <typename Format>
constexpr bool kHasVectorCode = kBytes<Format> == 2 || kBytes<Format> == 4;

// Inlined, so that it is compiled for its caller's instruction set.
template <typename From, typename To>
[[gnu::always_inline]] inline std::size_t CastEach(const std::byte* __restrict from,
                                                   std::byte* __restrict to, std::size_t count) {
  constexpr std::size_t kMaxStep = 1 << 30;  // So that the counter can be as narrow as a lane.
  std::size_t total = 0;
  for (std::size_t begin = 0; begin < count; begin += kMaxStep) {
    const std::size_t end = std::min(count, begin + kMaxStep);
    std::uint32_t overflows = 0;
    for (std::size_t i = begin; i < end; ++i) {
      typename From::Storage value;
      std::memcpy(&value, from + i * kBytes<From>, kBytes<From>);
      const typename To::Storage result = Cast<From, To>(value, overflows);
      std::memcpy(to + i * kBytes<To>, &result, kBytes<To>);
    }
    total += overflows;
  }
  return total;
}

// From 8 bits to more, which cannot overflow.
template <typename From, typename To>
std::size_t LookUp(const std::byte* __restrict from, std::byte* __restrict to, std::size_t count) {
  static constexpr auto kTable = [] {
    std::array<typename To::Storage, 256> table{};
    for (std::size_t bits = 0; bits < table.size(); ++bits)
      table[bits] = To::Narrow(From::Widen(static_cast<std::uint8_t>(bits)));
    return table;
  }();
  for (std::size_t i = 0; i < count; ++i)
    std::memcpy(to + i * kBytes<To>, &kTable[std::to_integer<std::size_t>(from[i])], kBytes<To>);
  return 0;
}

struct Portable {
  template <typename From, typename To>
  static std::size_t Run(const std::byte* from, std::byte* to, std::size_t count) {
    return CastEach<From, To>(from, to, count);
  }
};

#if defined(__x86_64__)

#define LC_F16C __attribute__((target("avx2,f16c")))
#define LC_AVX512 __attribute__((target("avx512f")))

struct F16c {
  LC_F16C static __m256i Splat(std::uint32_t bits) {
    return _mm256_set1_epi32(static_cast<int>(bits));
  }

  template <typename From>
  LC_F16C static __m256i Load(const std::byte* from) {
    if constexpr (std::is_same_v<From, Float32>) {
      return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
    } else {
      const __m128i stored = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
      if constexpr (std::is_same_v<From, Float16>)
        return _mm256_castps_si256(_mm256_cvtph_ps(stored));
      return _mm256_slli_epi32(_mm256_cvtepu16_epi32(stored), 16);
    }
  }

  template <typename To>
  LC_F16C static void Store(__m256i bits, std::byte* to) {
    if constexpr (std::is_same_v<To, Float32>) {
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), bits);
    } else if constexpr (std::is_same_v<To, Float16>) {
      _mm_storeu_si128(reinterpret_cast<__m128i*>(to),
                       _mm256_cvtps_ph(_mm256_castsi256_ps(bits), _MM_FROUND_TO_NEAREST_INT));
    } else {
      const __m256i odd = _mm256_srli_epi32(bits, 16) & Splat(1);
      const __m256i rounded =
          _mm256_srli_epi32(_mm256_add_epi32(_mm256_add_epi32(bits, Splat(0x7fff)), odd), 16);
      _mm_storeu_si128(
          reinterpret_cast<__m128i*>(to),
          _mm_packus_epi32(_mm256_castsi256_si128(rounded), _mm256_extracti128_si256(rounded, 1)));
    }
  }

  // One bit for each lane that is above `limit`.
  LC_F16C static unsigned Above(__m256i magnitudes, std::uint32_t limit) {
    return _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpgt_epi32(magnitudes, Splat(limit))));
  }

  template <typename From, typename To>
  LC_F16C static std::size_t Run(const std::byte* from, std::byte* to, std::size_t count) {
    std::size_t overflows = 0;
    if constexpr (kHasVectorCode<From> && kHasVectorCode<To>) {
      for (; count >= 8; count -= 8, from += 8 * kBytes<From>, to += 8 * kBytes<To>) {
        __m256i bits = Load<From>(from);
        const __m256i magnitudes = bits & Splat(~kSign);
        if (const unsigned large = Above(magnitudes, To::kFirstOverflow - 1); large != 0) {
          overflows += std::popcount(large & ~Above(magnitudes, To::kLastOverflow));
          bits = _mm256_blendv_epi8(bits, (bits ^ magnitudes) | Splat(kQuietNan),
                                    _mm256_cmpgt_epi32(magnitudes, Splat(kInfinity)));
        }
        Store<To>(bits, to);
      }
      return overflows + Portable::Run<From, To>(from, to, count);
    } else {
      return CastEach<From, To>(from, to, count);
    }
  }
};

// GCC 12 warns of uninitialised values in the unmasked forms of most of these instructions.
// VCVTNEPS2BF16 is not used, since it flushes subnormal numbers to zero.
struct Avx512 {
  static constexpr __mmask16 kAll = 0xffff;

  LC_AVX512 static __m512i Splat(std::uint32_t bits) {
    return _mm512_set1_epi32(static_cast<int>(bits));
  }

  template <typename From>
  LC_AVX512 static __m512i Load(const std::byte* from) {
    if constexpr (std::is_same_v<From, Float32>) {
      return _mm512_loadu_si512(from);
    } else {
      const __m256i stored = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
      if constexpr (std::is_same_v<From, Float16>)
        return _mm512_castps_si512(_mm512_maskz_cvtph_ps(kAll, stored));
      return _mm512_maskz_slli_epi32(kAll, _mm512_maskz_cvtepu16_epi32(kAll, stored), 16);
    }
  }

  template <typename To>
  LC_AVX512 static void Store(__m512i bits, std::byte* to) {
    if constexpr (std::is_same_v<To, Float32>) {
      _mm512_storeu_si512(to, bits);
    } else if constexpr (std::is_same_v<To, Float16>) {
      _mm256_storeu_si256(
          reinterpret_cast<__m256i*>(to),
          _mm512_maskz_cvtps_ph(kAll, _mm512_castsi512_ps(bits), _MM_FROUND_TO_NEAREST_INT));
    } else {
      const __m512i odd = _mm512_maskz_srli_epi32(kAll, bits, 16) & Splat(1);
      const __m512i sum = _mm512_add_epi32(_mm512_add_epi32(bits, Splat(0x7fff)), odd);
      _mm256_storeu_si256(
          reinterpret_cast<__m256i*>(to),
          _mm512_maskz_cvtepi32_epi16(kAll, _mm512_maskz_srli_epi32(kAll, sum, 16)));
    }
  }

  LC_AVX512 static __mmask16 Above(__m512i magnitudes, std::uint32_t limit) {
    return _mm512_cmpgt_epi32_mask(magnitudes, Splat(limit));
  }

  template <typename From, typename To>
  LC_AVX512 static std::size_t Run(const std::byte* from, std::byte* to, std::size_t count) {
    std::size_t overflows = 0;
    if constexpr (kHasVectorCode<From> && kHasVectorCode<To>) {
      for (; count >= 16; count -= 16, from += 16 * kBytes<From>, to += 16 * kBytes<To>) {
        __m512i bits = Load<From>(from);
        const __m512i magnitudes = bits & Splat(~kSign);
        if (const unsigned large = Above(magnitudes, To::kFirstOverflow - 1); large != 0) {
          overflows += std::popcount(large & ~unsigned{Above(magnitudes, To::kLastOverflow)});
          bits = _mm512_mask_blend_epi32(Above(magnitudes, kInfinity), bits,
                                         (bits ^ magnitudes) | Splat(kQuietNan));
        }
        Store<To>(bits, to);
      }
      return overflows + Portable::Run<From, To>(from, to, count);
    } else {
      return CastEach<From, To>(from, to, count);
    }
  }
};

#undef LC_F16C
#undef LC_AVX512

#elif defined(__aarch64__)

struct Neon {
  template <typename From>
  static uint32x4_t Load(const std::byte* from) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(from);
    if constexpr (std::is_same_v<From, Float32>) {
      return vreinterpretq_u32_u8(vld1q_u8(bytes));
    } else if constexpr (std::is_same_v<From, Float16>) {
      return vreinterpretq_u32_f32(vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(bytes))));
    } else {
      return vshll_n_u16(vreinterpret_u16_u8(vld1_u8(bytes)), 16);
    }
  }

  template <typename To>
  static void Store(uint32x4_t bits, std::byte* to) {
    auto* bytes = reinterpret_cast<std::uint8_t*>(to);
    if constexpr (std::is_same_v<To, Float32>) {
      vst1q_u8(bytes, vreinterpretq_u8_u32(bits));
    } else if constexpr (std::is_same_v<To, Float16>) {
      vst1_u8(bytes, vreinterpret_u8_f16(vcvt_f16_f32(vreinterpretq_f32_u32(bits))));
    } else {
      vst1_u8(bytes, vreinterpret_u8_u16(vaddhn_u32(bits, (bits >> 16 & 1) + 0x7fff)));
    }
  }

  // Adds to `overflows`, and gives each NaN its final bits.
  template <typename To>
  static uint32x4_t HandleLarge(uint32x4_t bits, std::size_t& overflows) {
    const uint32x4_t magnitudes = bits & ~kSign;
    const uint32x4_t overflowed = vcgeq_u32(magnitudes, vdupq_n_u32(To::kFirstOverflow)) &
                                  vcleq_u32(magnitudes, vdupq_n_u32(To::kLastOverflow));
    overflows += vaddvq_u32(overflowed >> 31);
    return vbslq_u32(vcgtq_u32(magnitudes, vdupq_n_u32(kInfinity)), (bits & kSign) | kQuietNan,
                     bits);
  }

  template <typename From, typename To>
  static std::size_t Run(const std::byte* from, std::byte* to, std::size_t count) {
    std::size_t overflows = 0;
    if constexpr (kHasVectorCode<From> && kHasVectorCode<To>) {
      for (; count >= 8; count -= 8, from += 8 * kBytes<From>, to += 8 * kBytes<To>) {
        uint32x4_t low = Load<From>(from);
        uint32x4_t high = Load<From>(from + 4 * kBytes<From>);
        if (vmaxvq_u32(vmaxq_u32(low & ~kSign, high & ~kSign)) >= To::kFirstOverflow) {
          low = HandleLarge<To>(low, overflows);
          high = HandleLarge<To>(high, overflows);
        }
        Store<To>(low, to);
        Store<To>(high, to + 4 * kBytes<To>);
      }
    }
    return overflows + Portable::Run<From, To>(from, to, count);
  }
};

#endif

// For float16, which an instruction widens much faster than the scalar definition does.
template <typename InstructionSet, typename From, typename To>
std::size_t ThroughFloat32(const std::byte* from, std::byte* to, std::size_t count) {
  constexpr std::size_t kBlock = 1024;  // Small enough to stay in the L1 cache.
  alignas(64) std::array<std::byte, kBlock * kBytes<Float32>> block;
  std::size_t overflows = 0;
  for (std::size_t done = 0; done < count; done += kBlock) {
    const std::size_t size = std::min(kBlock, count - done);
    InstructionSet::template Run<From, Float32>(from + done * kBytes<From>, block.data(), size);
    overflows +=
        InstructionSet::template Run<Float32, To>(block.data(), to + done * kBytes<To>, size);
  }
  return overflows;
}

// Calls `use` with the format of `dtype`.
template <typename Use>
CastFunction WithFormat(DataType dtype, Use use) {
  switch (dtype) {
    case DataType::kFloat32:
      return use(Float32());
    case DataType::kBFloat16:
      return use(BFloat16());
    case DataType::kFloat16:
      return use(Float16());
    case DataType::kFloat64:
      return use(Float64());
    case DataType::kFloat8E4M3FN:
      return use(E4M3());
    case DataType::kFloat8E5M2:
      return use(E5M2());
    default:
      return nullptr;
  }
}

template <typename InstructionSet>
CastFunction Find(DataType from, DataType to) {
  return WithFormat(from, [to]<typename From>(From) {
    return WithFormat(to, []<typename To>(To) -> CastFunction {
      if constexpr (std::is_same_v<From, To>) {
        return nullptr;
      } else if constexpr (kBytes<From> == 1 && kBytes<To> > 1) {
        return LookUp<From, To>;
      } else if constexpr (std::is_same_v<From, Float16> && !kHasVectorCode<To>) {
        return ThroughFloat32<InstructionSet, From, To>;
      } else {
        return InstructionSet::template Run<From, To>;
      }
    });
  });
}

}  // namespace
}  // namespace floats

const CpuDispatch<CastTable>& CastVariants() {
  // clang-format off
  return Once([] {
    return CpuDispatch<CastTable>("LOADCOMBINE_CAST", {
#if defined(__x86_64__)
        {"avx512", floats::Find<floats::Avx512>, CpuFeature::kAvx512},
        {"f16c", floats::Find<floats::F16c>, CpuFeature::kF16c},
#elif defined(__aarch64__)
        {"neon", floats::Find<floats::Neon>},
#endif
        {"portable", floats::Find<floats::Portable>}});
  });
  // clang-format on
}

std::size_t RunCast(CastFunction cast, const std::byte* from, std::byte* to, std::size_t count) {
  const DefaultFloatMode mode;
  return cast(from, to, count);
}

}  // namespace loadcombine
