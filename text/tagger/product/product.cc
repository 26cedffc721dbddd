#include "text/tagger/product/product.h"

#include <cstdlib>
#include <string_view>
#include <vector>

#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "text/tagger/product/tiles.h"

namespace loadcombine::tagging {
namespace {

struct Multiplier {
  std::string_view name;
  void (*multiply)(const Product&);
};

Multiplier ChooseMultiplier() {
  std::vector<Multiplier> usable;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("fma"))
    usable.push_back({"avx512", MultiplyAvx512});
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    usable.push_back({"avx2", MultiplyAvx2});
#endif
  usable.push_back({"portable", Tiles<4, 2>::Multiply});
  const char* forced = std::getenv("LOADCOMBINE_PRODUCT");
  if (forced == nullptr || *forced == '\0') return usable[0];
  for (const Multiplier& each : usable) {
    if (each.name == forced) return each;
  }
  ThrowInvalid("LOADCOMBINE_PRODUCT is ", Printable(forced), ", which this CPU does not have");
}

const Multiplier& ChosenMultiplier() {
  static const Multiplier chosen = ChooseMultiplier();
  return chosen;
}

}  // namespace

void Multiply(const Product& product) { ChosenMultiplier().multiply(product); }

void CheckForcedProduct() { ChosenMultiplier(); }

}  // namespace loadcombine::tagging
