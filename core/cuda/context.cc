#include "core/cuda/device_cast.h"
#include "core/cuda/pinned_pool.h"
#include "core/status.h"
#include "core/upload_policy.h"
#include "loadcombine/core/cuda_context.h"

namespace loadcombine {

using cuda::AddressOf;
using cuda::Driver;

struct CUDAContext::State {
  State(const cuda::Gpu& opened, CUDAOptions given)
      : gpu(opened),
        options(std::move(given)),
        stream(static_cast<CUstream>(options.stream.value_or(nullptr))),
        cast(gpu, options.upload.slot_bytes) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (options.stream || stream == nullptr) return;
    gpu.Release([&](const Driver& driver) { return driver.cuStreamDestroy(stream); });
  }

  const cuda::Gpu gpu;
  const CUDAOptions options;
  CUstream stream;
  cuda::DeviceCast cast;
};

absl::StatusOr<CUDAContext> CUDAContext::Create(CUDAOptions options) {
  return WithoutExceptions([&]() -> absl::StatusOr<CUDAContext> {
    LC_RETURN_IF_ERROR(CheckUploadPolicy(options.upload));
    if (options.stream == static_cast<void*>(CU_STREAM_PER_THREAD)) {
      return InvalidArgument("the per-thread stream cannot serve a load, which has many threads");
    }

    LC_ASSIGN_OR_RETURN(const cuda::Gpu gpu, cuda::Gpu::Open(options.device));
    auto state = std::make_shared<State>(gpu, std::move(options));
    if (!state->options.stream) {
      CUstream stream = nullptr;
      LC_RETURN_IF_ERROR(gpu.Run("cannot make a stream", [&](const Driver& driver) {
        return driver.cuStreamCreate(&stream, CU_STREAM_DEFAULT);
      }));
      state->stream = stream;
    }
    return CUDAContext(std::move(state));
  });
}

std::size_t CUDAContext::PinnedBytes() { return cuda::PinnedPool::Global().pinned_bytes(); }
void CUDAContext::ReleasePinnedMemory() { cuda::PinnedPool::Global().ReleaseIdle(); }

Place CUDAContext::GetPlace() const { return {"cuda", state_->options.device}; }
UploadPolicy CUDAContext::GetUploadPolicy() const { return state_->options.upload; }

absl::StatusOr<Buffer> CUDAContext::Allocate(std::size_t bytes) const {
  return state_->options.allocator ? state_->options.allocator(bytes) : state_->gpu.Allocate(bytes);
}

absl::StatusOr<Buffer> CUDAContext::AllocateStaging(std::size_t bytes) const {
  return cuda::PinnedPool::Global().Take(state_->gpu, bytes);
}

absl::Status CUDAContext::CopyToDevice(void* to, const void* from, std::size_t bytes) const {
  if (bytes == 0) return absl::OkStatus();
  return state_->gpu.Run("cannot copy to the device", [&](const Driver& driver) {
    return driver.cuMemcpyHtoDAsync(AddressOf(to), from, bytes, state_->stream);
  });
}

absl::Status CUDAContext::CopyToDeviceAsHalf(void* to, const void* from, std::size_t count) const {
  return state_->cast.Queue(state_->stream, to, from, count);
}

absl::Status CUDAContext::CopyToHost(void* to, const void* from, std::size_t bytes) const {
  if (bytes == 0) return absl::OkStatus();
  return state_->gpu.Run("cannot copy from the device", [&](const Driver& driver) {
    return driver.cuMemcpyDtoHAsync(to, AddressOf(from), bytes, state_->stream);
  });
}

// An event costs about a microsecond to make, so each fence has a new one, which is recorded before
// anyone can wait for it. A wait blocks instead of spinning, to leave the core to other threads.
absl::StatusOr<Fence> CUDAContext::Mark() const {
  const cuda::Gpu& gpu = state_->gpu;
  CUevent made = nullptr;
  LC_RETURN_IF_ERROR(gpu.Run("cannot make an event", [&](const Driver& driver) {
    return driver.cuEventCreate(&made, CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC);
  }));
  const std::shared_ptr<CUevent_st> event(made, [gpu](CUevent used) {
    gpu.Release([&](const Driver& driver) { return driver.cuEventDestroy(used); });
  });
  LC_RETURN_IF_ERROR(gpu.Run("cannot record an event", [&](const Driver& driver) {
    return driver.cuEventRecord(made, state_->stream);
  }));
  return Fence([gpu, event] {
    return gpu.RunEvenIfNotCurrent("work on the device failed", [&](const Driver& driver) {
      return driver.cuEventSynchronize(event.get());
    });
  });
}

absl::Status CUDAContext::Wait() const {
  return state_->gpu.RunEvenIfNotCurrent("work on the device failed", [&](const Driver& driver) {
    return driver.cuStreamSynchronize(state_->stream);
  });
}

}  // namespace loadcombine
