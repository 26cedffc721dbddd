// Every CUDA call of the library goes through this table.
//
// It is filled from libcuda.so.1 at run time. One binary therefore starts on any machine, works
// with drivers older than its toolkit, and brings no second CUDA runtime into a framework's
// process. The tests put a simulated driver in that library's place.
#pragma once

#include <absl/status/statusor.h>
#include <cuda.h>

#include <string_view>

// cuda.h defines many of these names as macros for a versioned symbol, which is the one looked up.
#define LC_CUDA_FUNCTIONS(X)  \
  X(cuCtxPopCurrent)          \
  X(cuCtxPushCurrent)         \
  X(cuDeviceGet)              \
  X(cuDeviceGetCount)         \
  X(cuDevicePrimaryCtxRetain) \
  X(cuEventCreate)            \
  X(cuEventDestroy)           \
  X(cuEventRecord)            \
  X(cuEventSynchronize)       \
  X(cuGetErrorString)         \
  X(cuInit)                   \
  X(cuLaunchKernel)           \
  X(cuMemAlloc)               \
  X(cuMemFree)                \
  X(cuMemFreeHost)            \
  X(cuMemGetInfo)             \
  X(cuMemHostAlloc)           \
  X(cuMemHostRegister)        \
  X(cuMemHostUnregister)      \
  X(cuMemcpyDtoHAsync)        \
  X(cuMemcpyHtoDAsync)        \
  X(cuModuleGetFunction)      \
  X(cuModuleLoadData)         \
  X(cuModuleUnload)           \
  X(cuStreamCreate)           \
  X(cuStreamDestroy)          \
  X(cuStreamSynchronize)

namespace loadcombine::cuda {

struct Driver {
  // Opened on first use, and never closed.
  static absl::StatusOr<const Driver*> Get();

  // ResourceExhausted for a lack of memory, and Unavailable for any other failure.
  absl::Status Check(CUresult result, std::string_view action) const;

#define LC_MEMBER(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
  LC_CUDA_FUNCTIONS(LC_MEMBER)
#undef LC_MEMBER
};

}  // namespace loadcombine::cuda
