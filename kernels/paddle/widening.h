// Casts a halved file's tensors back to the dtypes that their program declares.
#pragma once

#include <vector>

#include "kernels/paddle/serve.h"
#include "loadcombine/loadcombine_c.h"

namespace loadcombine::plugin {

// In Paddle the file's dtype wins over the program's, and programs rely on that: mixed precision
// reads float32 into float16 variables, and quantised models int8 into float32 ones. So the only
// cast is from float16 or bfloat16 to float32 or float64, which is exact.
//
// A program may also compute in a 16-bit file's dtype on purpose. So by default only an indexed
// file is cast, which Paddle cannot have written.
class Widening {
 public:
  // Borrows `expected`, which is empty or has one entry for each output.
  explicit Widening(const std::vector<Expectation>& expected);

  // The dtype that output `index` is to have.
  std::int32_t DtypeOf(std::size_t index, const loadcombine_value& stored) const;

  // Makes a request ask DtypeOf. The request borrows this object.
  void ApplyTo(loadcombine_request& request);

 private:
  enum class Files { kNone, kIndexed, kAll };

  const std::vector<Expectation>& expected_;
  Files files_ = Files::kIndexed;
};

}  // namespace loadcombine::plugin
