// The matrix multiplication (GEMM) behind every layer, with the widest vectors that this CPU has.
#pragma once

#include <cstddef>

namespace loadcombine::tagging {

// out = in * weights + bias, all row-major. Rows of `in` may overlap, so a convolution is one
// multiplication. The order of each sum does not depend on the other rows.
struct Product {
  const float* in;
  std::size_t in_stride;
  const float* weights;  // depth by columns.
  const float* bias;     // Null for none.
  float* out;            // rows by columns.
  std::size_t rows, depth, columns;
};

void Multiply(const Product& product);

// The environment variable LOADCOMBINE_PRODUCT forces "avx512", "avx2" or "portable". This throws
// for one that is unknown, or that the CPU lacks.
void CheckForcedProduct();

// Defined only on x86-64.
void MultiplyAvx2(const Product& product);
void MultiplyAvx512(const Product& product);

}  // namespace loadcombine::tagging
