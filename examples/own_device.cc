#include <loadcombine/loadcombine.h>

#include <cstring>
#include <iostream>

// Put your driver's calls in place of malloc, free and memcpy.
struct NpuContext {
  static loadcombine::Place GetPlace() { return {"npu", 0}; }
  static absl::StatusOr<loadcombine::Buffer> Allocate(std::size_t bytes) {
    void* memory = std::malloc(bytes);
    if (memory == nullptr) return absl::ResourceExhaustedError("the NPU is full");
    return loadcombine::Buffer(memory, bytes, [](void* data) { std::free(data); });
  }
  static absl::Status CopyToDevice(void* to, const void* from, std::size_t bytes) {
    std::memcpy(to, from, bytes);
    return absl::OkStatus();
  }
  static absl::Status CopyToHost(void* to, const void* from, std::size_t bytes) {
    return CopyToDevice(to, from, bytes);
  }
  static absl::Status Wait() { return absl::OkStatus(); }
};

int main(int, char** argv) {
  loadcombine::DenseTensor weights;
  const absl::Status status = loadcombine::LoadCombineKernel<float>(
      NpuContext(), argv[1], /*load_as_fp16=*/true, /*model_from_memory=*/false, {&weights});
  std::cout << (status.ok() ? ToString(weights.place()) : status.ToString()) << '\n';
  return status.ok() ? 0 : 1;
}
