// Compiled for AVX2. Eigen gets another name, so that the linker cannot hand code from here to a
// caller on a CPU without it.
#define Eigen EigenAvx2
#include "text/tagger/product/tiles.h"
#undef Eigen

namespace loadcombine::tagging {

void MultiplyAvx2(const Product& product) { Tiles<8, 2>::Multiply(product); }

}  // namespace loadcombine::tagging
