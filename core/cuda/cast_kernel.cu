#include "core/cuda/cast_kernel.h"

extern "C" __global__ void loadcombine_cast_to_half(const float* from, __half* to,
                                                    std::uint64_t count) {
  loadcombine::cuda::CastShare(from, to, count,
                               std::uint64_t{blockIdx.x} * blockDim.x + threadIdx.x,
                               std::uint64_t{gridDim.x} * blockDim.x);
}
