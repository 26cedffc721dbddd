// cast_range FROM TO STEP COUNT BLOCK casts the COUNT bit patterns 0, STEP, 2 * STEP, ... with the
// chosen variant. FROM and TO are each a dtype's code and its size, as in 5:4. It writes the
// variant's name on one line, and then each BLOCK results, followed by their overflows as a uint64.
// With no arguments, it lists the variants.
#include <cfenv>
#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

#include "core/cast/variants.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace {

struct Type {
  explicit Type(const std::string& text)
      : dtype(static_cast<loadcombine::DataType>(std::stoi(text))),
        bytes(std::stoul(text.substr(text.find(':') + 1))) {}

  loadcombine::DataType dtype;
  std::size_t bytes;
};

// No cast may depend on these.
void RoundDownAndFlushToZero() {
  std::fesetround(FE_DOWNWARD);
#if defined(__x86_64__)
  _mm_setcsr(_mm_getcsr() | 0x8040);
#elif defined(__aarch64__)
  asm volatile("msr fpcr, %0" : : "r"(0x3880000UL));  // With default NaNs too.
#endif
}

template <typename Bits>
void CastRange(loadcombine::CastFunction cast, std::size_t result_bytes, std::uint64_t step,
               std::uint64_t count, std::size_t block) {
  std::vector<Bits> patterns(block);
  std::vector<std::byte> results(block * result_bytes);
  Bits next = 0;
  for (std::uint64_t done = 0; done < count; done += block) {
    for (Bits& pattern : patterns) {
      pattern = next;
      next += static_cast<Bits>(step);
    }
    const std::uint64_t overflows = loadcombine::RunCast(
        cast, reinterpret_cast<const std::byte*>(patterns.data()), results.data(), block);
    std::cout.write(reinterpret_cast<const char*>(results.data()), std::ssize(results));
    std::cout.write(reinterpret_cast<const char*>(&overflows), sizeof(overflows)).flush();
  }
}

}  // namespace

int main(int argc, char** argv) {
  const auto& variants = loadcombine::CastVariants();
  if (argc != 6) {
    for (const auto& variant : variants.usable()) std::cout << variant.name << '\n';
    return 0;
  }
  const auto* variant = variants.chosen();
  if (variant == nullptr) return 1;
  std::cout << variant->name << '\n';

  RoundDownAndFlushToZero();
  const Type from(argv[1]);
  const Type to(argv[2]);
  const auto cast_range = from.bytes == 1   ? CastRange<std::uint8_t>
                          : from.bytes == 2 ? CastRange<std::uint16_t>
                          : from.bytes == 4 ? CastRange<std::uint32_t>
                                            : CastRange<std::uint64_t>;
  cast_range(variant->run(from.dtype, to.dtype), to.bytes, std::stoull(argv[3]),
             std::stoull(argv[4]), std::stoull(argv[5]));
  return std::cout ? 0 : 1;
}
