// Casts the float32 bit patterns FIRST, FIRST + STEP, ... with the chosen variant. Writes that
// variant's name on one line and then the halves. With no arguments, lists the variants.
#include <algorithm>
#include <cstdint>
#include <iostream>
#include <utility>
#include <vector>

#include "core/cast/half_variants.h"

int main(int argc, char** argv) {
  const auto& variants = loadcombine::HalfVariants();
  if (argc != 4) {
    for (const auto& variant : variants.usable()) std::cout << variant.name << '\n';
    return 0;
  }
  const auto* variant = variants.chosen();
  if (variant == nullptr) return 1;
  std::cout << variant->name << '\n';

  auto pattern = static_cast<std::uint32_t>(std::strtoull(argv[1], nullptr, 10));
  const auto step = static_cast<std::uint32_t>(std::strtoull(argv[2], nullptr, 10));
  std::vector<std::uint32_t> floats;
  std::vector<std::uint16_t> halves;
  for (std::uint64_t left = std::strtoull(argv[3], nullptr, 10); left > 0; left -= floats.size()) {
    floats.resize(std::min<std::uint64_t>(left, 1 << 15));
    halves.resize(floats.size());
    for (std::uint32_t& bits : floats) bits = std::exchange(pattern, pattern + step);
    variant->run(reinterpret_cast<const std::byte*>(floats.data()),
                 reinterpret_cast<std::byte*>(halves.data()), floats.size());
    std::cout.write(reinterpret_cast<const char*>(halves.data()), std::ssize(halves) * 2);
  }
  return std::cout.flush() ? 0 : 1;
}
