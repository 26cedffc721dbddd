// How fast the readers can fill the staging ring, with a device that takes no time.
#include <benchmark/benchmark.h>

#include <cstdlib>

#include "bench/workloads.h"
#include "loadcombine/loadcombine.h"

namespace loadcombine::bench {
namespace {

struct InstantDevice {
  static Place GetPlace() { return {"instant", 0}; }
  UploadPolicy GetUploadPolicy() const { return policy; }
  // Never touched, so it takes no pages.
  static absl::StatusOr<Buffer> Allocate(std::size_t bytes) { return CPUContext::Allocate(bytes); }
  static absl::Status CopyToDevice(void*, const void*, std::size_t) { return Wait(); }
  static absl::Status CopyToDeviceAsHalf(void*, const void*, std::size_t) { return Wait(); }
  static absl::Status CopyToHost(void*, const void*, std::size_t) { return Wait(); }
  static absl::Status Wait() { return absl::OkStatus(); }

  UploadPolicy policy = CUDAOptions().upload;
};

void FillRingForFp16(benchmark::State& state, bool cast_on_device) {
  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / "loadcombine-ring-bench";
  if (!Save(RefsTo(BertBase().value()), path).ok()) return state.SkipWithError("cannot write");
  InstantDevice device;
  device.policy.cast_on_device = cast_on_device;
  while (state.KeepRunning()) {
    if (!Load(path, {.device = device, .fp16 = Fp16::kFloating}).ok())
      state.SkipWithError("cannot load");
  }
  state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(file_size(path)));
  remove(path);
}
BENCHMARK_CAPTURE(FillRingForFp16, cast_on_host, false)
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(FillRingForFp16, cast_on_device, true)
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace loadcombine::bench
