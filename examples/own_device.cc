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
  const NpuContext npu;
  const auto model = loadcombine::Load(argv[1], {.device = npu});
  if (!model.ok()) {
    std::cerr << model.status().message() << '\n';
    return 1;
  }
  const auto* first = std::get_if<loadcombine::DenseTensor>(model->values.data());
  if (first != nullptr) std::cout << ToString(first->place()) << '\n';
}
