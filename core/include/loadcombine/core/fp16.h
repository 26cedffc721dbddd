// Which tensors a load or save casts to float16.
#pragma once

#include <cstdint>

namespace loadcombine {

// Rounding is to nearest even, and magnitudes of 65520 and above become infinity. A NaN stays a
// NaN, with no promise about its payload.
enum class Fp16 : std::uint8_t {
  kOff,
  // Floating types only, rounded once as NumPy does. Other types pass through.
  kFloating,
  // The kernels' rule, which is Paddle's: bool and integers too, all through float32, so that
  // float64 rounds twice. int8, uint16, uint32, uint64 and complex types are Unimplemented.
  kLikePaddle,
};

}  // namespace loadcombine
