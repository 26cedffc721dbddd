// Measures how two lists of numbers differ, whatever their dtypes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "convert/compare/sum_of_squares.h"
#include "convert/compare/tolerance.h"
#include "loadcombine/core/dtype.h"

namespace loadcombine {

// The figures of a Difference of kind kValues.
class ValueDifferences {
 public:
  // Neither dtype is complex.
  ValueDifferences(DataType first, DataType second, Tolerance tolerance)
      : first_(first), second_(second), tolerance_(tolerance) {}

  // Compares `count` more pairs, at any alignment.
  void Add(const std::byte* first, const std::byte* second, std::size_t count);

  // Of the pairs beyond the tolerance. The other figures are of all pairs.
  std::uint64_t count() const { return count_; }
  double largest() const { return largest_; }
  // Meaningful only if the dtypes differ.
  double relative() const;

 private:
  // Both blocks stay in the L1 cache.
  static constexpr std::size_t kBlockNumbers = 1024;

  bool TryAddOrdinaryFloats(const std::byte* first, const std::byte* second, std::size_t count);
  void AddAnyNumbers(const std::byte* first, const std::byte* second, std::size_t count);

  DataType first_;
  DataType second_;
  Tolerance tolerance_;
  std::uint64_t count_ = 0;
  double largest_ = 0;
  SumOfSquares squares_of_first_;
  SumOfSquares squares_of_error_;
};

}  // namespace loadcombine
