// Chooses at run time among the builds of one function for different instruction sets. It needs
// only the standard library, so that its users cross-compile on their own.
#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace loadcombine {

// What a variant needs beyond the build's baseline. Both AVX2 and AVX-512 include FMA, and kF16c
// includes AVX2's integer instructions.
enum class CpuFeature : std::uint8_t { kBaseline, kF16c, kAvx2, kAvx512 };

inline bool CpuHas(CpuFeature feature) {
#if defined(__x86_64__)
  if (feature == CpuFeature::kAvx512)
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("fma");
  if (feature == CpuFeature::kAvx2)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (feature == CpuFeature::kF16c) {  // Clang 14's __builtin_cpu_supports does not know "f16c".
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    return __builtin_cpu_supports("avx2") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 &&
           (ecx & bit_F16C) != 0;
  }
#endif
  return feature == CpuFeature::kBaseline;
}

template <typename Function>
struct CpuVariant {
  std::string_view name;
  Function run{};
  CpuFeature needs = CpuFeature::kBaseline;
};

// Make one with Once. It is immutable.
template <typename Function>
class CpuDispatch {
 public:
  using Variant = CpuVariant<Function>;

  // `variants` are fastest first, and the last needs only the baseline. The environment variable
  // `variable`, unless it is null, can force one of them by name.
  CpuDispatch(const char* variable, std::initializer_list<Variant> variants) : variable_(variable) {
    for (const Variant& variant : variants) {
      if (CpuHas(variant.needs)) usable_.at(count_++) = variant;
    }
    const std::string_view forced = Forced();
    while (!forced.empty() && chosen_ < count_ && usable_[chosen_].name != forced) ++chosen_;
  }

  // The variants that this CPU runs, fastest first.
  std::span<const Variant> usable() const { return {usable_.data(), count_}; }

  // The forced one, or else the fastest. Null if the forced name is not among the usable ones.
  const Variant* chosen() const { return chosen_ < count_ ? &usable_[chosen_] : nullptr; }

  // Says why chosen() is null. It quotes the environment as it is, so escape it for printing.
  std::string ErrorMessage() const {
    std::string message = variable_;
    message.append(" is ").append(Forced()).append(", but this CPU runs only:");
    for (const Variant& variant : usable()) message.append(" ").append(variant.name);
    return message;
  }

 private:
  std::string_view Forced() const {
    const char* value = variable_ == nullptr ? nullptr : std::getenv(variable_);
    return value == nullptr ? "" : value;
  }

  const char* variable_;
  std::array<Variant, 4> usable_;
  std::size_t count_ = 0;
  std::size_t chosen_ = 0;
};

}  // namespace loadcombine
