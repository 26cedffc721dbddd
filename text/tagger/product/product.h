// The matrix product that all the layers come down to, at the widest vectors that this CPU has.
#pragma once

#include <cstddef>

namespace loadcombine::tagging {

// out = in * weights + bias, all row-major. Rows of `in` may overlap, which makes a convolution one
// product. Each result is summed in the same order whatever rows are beside it.
struct Product {
  const float* in;
  std::size_t in_stride;
  const float* weights;  // depth by columns.
  const float* bias;     // Null for none.
  float* out;            // rows by columns.
  std::size_t rows, depth, columns;
};

void Multiply(const Product& product);

// The environment variable LOADCOMBINE_PRODUCT forces "avx512", "avx2" or "portable". This refuses
// one that is unknown, or that the CPU lacks.
void CheckForcedProduct();

// For builds for x86-64.
void MultiplyAvx2(const Product& product);
void MultiplyAvx512(const Product& product);

}  // namespace loadcombine::tagging
