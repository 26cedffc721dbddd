#include "bench/gpu/methods.h"

#include <algorithm>

#include "core/status.h"

namespace loadcombine::bench {

using Values = absl::StatusOr<std::vector<Value>>;

absl::StatusOr<Method> PinnedCopy(std::uint64_t bytes) {
  constexpr std::uint64_t kCopyBytes = 64 << 20;
  LC_ASSIGN_OR_RETURN(const CUDAContext gpu, CUDAContext::Create());
  LC_ASSIGN_OR_RETURN(const Buffer from, gpu.AllocateStaging(kCopyBytes));
  LC_ASSIGN_OR_RETURN(const Buffer to, gpu.Allocate(kCopyBytes));
  if (CUDAContext::PinnedBytes() < kCopyBytes) return Unavailable("no memory can be pinned");
  return Method{"pinned copy (the limit)", [=]() -> Values {
                  absl::Status status;
                  for (std::uint64_t done = 0; done < bytes; done += kCopyBytes) {
                    status.Update(gpu.CopyToDevice(to.data(), from.data(),
                                                   std::min(kCopyBytes, bytes - done)));
                  }
                  status.Update(gpu.Wait());
                  LC_RETURN_IF_ERROR(status);
                  return std::vector<Value>();
                }};
}

Method OneAtATime(const std::vector<Record>& records) {
  return {"Paddle's method (the baseline)", [=]() -> Values {
            LC_ASSIGN_OR_RETURN(const CUDAContext gpu, CUDAContext::Create());
            std::vector<Value> tensors;
            for (const Record& record : records) {
              LC_ASSIGN_OR_RETURN(const Buffer host, CPUContext::Allocate(record.bytes));
              LC_RETURN_IF_ERROR(
                  record.source->Read(record.offset, {host.data(), host.size()}).status());
              LC_ASSIGN_OR_RETURN(const Buffer device, gpu.Allocate(record.bytes));
              LC_RETURN_IF_ERROR(gpu.CopyToDevice(device.data(), host.data(), record.bytes));
              LC_RETURN_IF_ERROR(gpu.Wait());
              LC_ASSIGN_OR_RETURN(
                  tensors.emplace_back(),
                  DenseTensor::FromBuffer(record.dtype, record.shape, device, gpu.GetPlace()));
            }
            return tensors;
          }};
}

Method Ours(std::string name, const std::filesystem::path& path, const UploadPolicy& policy,
            Fp16 fp16, std::size_t threads) {
  return {std::move(name),
          [=]() -> Values {
            LC_ASSIGN_OR_RETURN(const CUDAContext gpu, CUDAContext::Create({.upload = policy}));
            LC_ASSIGN_OR_RETURN(Loaded loaded,
                                Load(path, {.device = gpu, .fp16 = fp16, .threads = threads}));
            return std::move(loaded.values);
          },
          /*warm_ups=*/1};
}

}  // namespace loadcombine::bench
