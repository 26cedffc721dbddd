#include "text/tagger/product/product.h"

#include "core/cpu_dispatch.h"
#include "core/once.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "text/tagger/product/tiles.h"

namespace loadcombine::tagging {
namespace {

using MultiplyFunction = void (*)(const Product&);

MultiplyFunction ChosenProduct() {
  // clang-format off
  const auto& dispatch = Once([] {
    return CpuDispatch<MultiplyFunction>("LOADCOMBINE_PRODUCT", {
#if defined(__x86_64__)
        {"avx512", MultiplyAvx512, CpuFeature::kAvx512},
        {"avx2", MultiplyAvx2, CpuFeature::kAvx2},
#endif
        {"portable", Tiles<4, 2>::Multiply}});
  });
  // clang-format on
  if (dispatch.chosen() == nullptr) ThrowInvalid(Printable(dispatch.ErrorMessage()));
  return dispatch.chosen()->run;
}

}  // namespace

void Multiply(const Product& product) { ChosenProduct()(product); }

void CheckForcedProduct() { ChosenProduct(); }

}  // namespace loadcombine::tagging
