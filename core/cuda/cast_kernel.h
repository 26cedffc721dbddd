// The work of one thread of the float16 kernel. The simulated device runs the same code.
#pragma once

#include <cuda_fp16.h>

#include <cstdint>

namespace loadcombine::cuda {

// Both arrays must be aligned for their type: on a GPU, a misaligned load kills the context.
__host__ __device__ inline void CastShare(const float* from, __half* to, std::uint64_t count,
                                          std::uint64_t thread, std::uint64_t threads) {
  for (std::uint64_t i = thread; i < count; i += threads) to[i] = __float2half_rn(from[i]);
}

}  // namespace loadcombine::cuda
