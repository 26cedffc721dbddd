#include "core/cuda/gpu.h"

#include "core/status.h"

namespace loadcombine::cuda {

absl::StatusOr<Gpu> Gpu::Open(int index) {
  LC_ASSIGN_OR_RETURN(const Driver* driver, Driver::Get());
  LC_RETURN_IF_ERROR(driver->Check(driver->cuInit(0), "no GPU can be used"));
  int count = 0;
  LC_RETURN_IF_ERROR(driver->Check(driver->cuDeviceGetCount(&count), "cannot count the GPUs"));
  if (index < 0 || index >= count) {
    return Unavailable("there is no cuda:", index, ": this process sees ", Counted(count, "GPU"),
                       ", counted from 0");
  }

  Gpu gpu(driver, index, nullptr);
  CUdevice device = 0;
  CUresult result = driver->cuDeviceGet(&device, index);
  if (result == CUDA_SUCCESS) result = driver->cuDevicePrimaryCtxRetain(&gpu.context_, device);
  LC_RETURN_IF_ERROR(gpu.Check(result, "cannot open the device"));
  return gpu;
}

CUresult Gpu::WhileCurrent(Call call, bool even_if_not_current) const {
  if (const CUresult pushed = driver_->cuCtxPushCurrent(context_); pushed != CUDA_SUCCESS) {
    if (even_if_not_current) call(*driver_);
    return pushed;
  }
  const CUresult result = call(*driver_);
  // A failed pop is ignored, or the caller would not release what `call` has made.
  CUcontext ours = nullptr;
  driver_->cuCtxPopCurrent(&ours);
  return result;
}

absl::Status Gpu::Check(CUresult result, std::string_view action) const {
  if (result == CUDA_SUCCESS) return absl::OkStatus();
  return Annotate(Cat("cuda:", index_), driver_->Check(result, action));
}

absl::Status Gpu::Run(std::string_view action, Call call) const {
  return Check(WhileCurrent(call, /*even_if_not_current=*/false), action);
}

absl::Status Gpu::RunEvenIfNotCurrent(std::string_view action, Call call) const {
  return Check(WhileCurrent(call, /*even_if_not_current=*/true), action);
}

void Gpu::Release(Call call) const { WhileCurrent(call, /*even_if_not_current=*/true); }

absl::StatusOr<Buffer> Gpu::Allocate(std::size_t bytes) const {
  CUdeviceptr address = 0;
  std::size_t free = 0;
  std::size_t total = 0;
  const CUresult result = WhileCurrent(
      [&](const Driver& driver) {
        const CUresult allocated = driver.cuMemAlloc(&address, bytes);
        if (allocated == CUDA_ERROR_OUT_OF_MEMORY) driver.cuMemGetInfo(&free, &total);
        return allocated;
      },
      /*even_if_not_current=*/false);
  if (result != CUDA_SUCCESS) {
    return Check(result, Cat("cannot allocate ", bytes, " bytes",
                             total > 0 ? Cat(" with ", free, " of ", total, " free") : ""));
  }

  // NOLINTNEXTLINE(performance-no-int-to-ptr): device addresses are integers to the driver.
  return Buffer(reinterpret_cast<void*>(address), bytes, [gpu = *this, address](void*) {
    gpu.Release([&](const Driver& driver) { return driver.cuMemFree(address); });
  });
}

}  // namespace loadcombine::cuda
