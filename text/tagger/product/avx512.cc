// Compiled for AVX-512. Eigen gets another name, so that the linker cannot hand code from here to a
// caller on a CPU without it.
#define Eigen EigenAvx512
#include "text/tagger/product/tiles.h"
#undef Eigen

namespace loadcombine::tagging {

void MultiplyAvx512(const Product& product) { Tiles<16, 4>::Multiply(product); }

}  // namespace loadcombine::tagging
