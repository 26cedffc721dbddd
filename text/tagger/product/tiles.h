// Matrix multiplication in tiles that fit in registers, for one vector width.
//
// Eigen's GEMM repacks the weights on every call, which for one sentence takes longer than the
// arithmetic. These kernels read the weights in place.
#pragma once

#include <Eigen/Core>

#include "text/tagger/product/product.h"

namespace loadcombine::tagging {

// A tile is kTileRows rows by kVectors vectors of kLanes columns.
template <int kLanes, int kVectors>
class Tiles {
 public:
  static void Multiply(const Product& product) {
    std::size_t column = Cover<kLanes, kVectors>(product, 0);
    column = Cover<kLanes, 1>(product, column);
    column = Cover<4, 1>(product, column);
    Cover<1, 1>(product, column);
  }

 private:
  static constexpr int kTileRows = 6;

  // Computes as many columns as whole tiles cover. Returns the first remaining column.
  template <int kWidth, int kCount>
  static std::size_t Cover(const Product& product, std::size_t column) {
    for (; column + kWidth * kCount <= product.columns; column += kWidth * kCount) {
      for (std::size_t row = 0; row < product.rows; row += kTileRows)
        Tile<kWidth, kCount>(product, row, column);
    }
    return column;
  }

  // A tile that extends past the last row computes that row again instead.
  template <int kWidth, int kCount>
  [[gnu::flatten]] static void Tile(const Product& product, std::size_t row, std::size_t column) {
    using Vector = Eigen::Array<float, kWidth, 1>;
    using Stored = Eigen::Map<const Vector>;
    const auto row_at = [&](int i) { return row + i < product.rows ? row + i : product.rows - 1; };
    Vector sums[kTileRows][kCount];
    const float* in[kTileRows];
#pragma GCC unroll 8
    for (int i = 0; i < kTileRows; ++i) {
      in[i] = product.in + row_at(i) * product.in_stride;
#pragma GCC unroll 8
      for (int j = 0; j < kCount; ++j) sums[i][j].setZero();
    }
    const float* weights = product.weights + column;
    for (std::size_t k = 0; k < product.depth; ++k, weights += product.columns) {
#pragma GCC unroll 8
      for (int i = 0; i < kTileRows; ++i) {
#pragma GCC unroll 8
        for (int j = 0; j < kCount; ++j) sums[i][j] += in[i][k] * Stored(weights + j * kWidth);
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < kTileRows; ++i) {
#pragma GCC unroll 8
      for (int j = 0; j < kCount; ++j) {
        const std::size_t first = column + j * kWidth;
        if (product.bias != nullptr) sums[i][j] += Stored(product.bias + first);
        Eigen::Map<Vector>(product.out + row_at(i) * product.columns + first) = sums[i][j];
      }
    }
  }
};

}  // namespace loadcombine::tagging
