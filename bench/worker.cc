// The C++ side of the comparison. bench/compare/worker.py describes the protocol.
#include <chrono>
#include <iostream>
#include <string>

#include "loadcombine/loadcombine.h"

namespace loadcombine::bench {
namespace {

absl::StatusOr<std::vector<DenseTensor>> ByKernel(const std::string& path, std::size_t count,
                                                  bool fp16) {
  std::vector<DenseTensor> tensors(count);
  std::vector<DenseTensor*> out;
  for (DenseTensor& tensor : tensors) out.push_back(&tensor);
  const absl::Status status = LoadCombineKernel<float>(CPUContext(), path, fp16, false, out);
  if (!status.ok()) return status;
  return tensors;
}

// Like Paddle's loader, this is given the parameter file and parses no program.
absl::StatusOr<Loaded> Map(const std::string& path) {
  const absl::StatusOr<Model> model = OpenModel(path, {.find_program = false});
  return model.ok() ? Load(*model, {.mode = LoadMode::kMap}) : model.status();
}

// A mapped load has done its work only once every page is in reach.
absl::StatusOr<Loaded> MapAndTouch(const std::string& path) {
  constexpr std::size_t kPageBytes = 4096;
  absl::StatusOr<Loaded> loaded = Map(path);
  if (!loaded.ok()) return loaded;
  for (const Value& value : loaded->values) {
    const auto* tensor = std::get_if<DenseTensor>(&value);
    for (std::size_t at = 0; tensor != nullptr && at < tensor->nbytes(); at += kPageBytes) {
      std::ignore =
          std::to_integer<int>(*static_cast<const volatile std::byte*>(tensor->data() + at));
    }
  }
  return loaded;
}

template <typename Work>
int Serve(Work work) {
  std::cout << "ready" << std::endl;
  for (std::string request; std::getline(std::cin, request);) {
    const auto start = std::chrono::steady_clock::now();
    auto result = work();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (!result.ok()) {
      std::cerr << result.status() << '\n';
      return 1;
    }
    *result = {};
    std::cout << elapsed.count() << std::endl;
  }
  return 0;
}

}  // namespace
}  // namespace loadcombine::bench

int main(int argc, char** argv) {
  using loadcombine::bench::Serve;
  if (argc != 4) {
    std::cerr << "usage: bench_worker JOB FILE TENSORS\n";
    return 2;
  }
  const std::string job = argv[1];
  const std::string path = argv[2];
  const std::size_t count = std::strtoul(argv[3], nullptr, 10);
  if (job == "load") return Serve([&] { return loadcombine::Load(path); });
  if (job == "unverified")
    return Serve([&] { return loadcombine::Load(path, {.check_sums = false}); });
  if (job == "map") return Serve([&] { return loadcombine::bench::Map(path); });
  if (job == "map_model")
    return Serve([&] { return loadcombine::Load(path, {.mode = loadcombine::LoadMode::kMap}); });
  if (job == "map_touched") return Serve([&] { return loadcombine::bench::MapAndTouch(path); });
  return Serve([&] { return loadcombine::bench::ByKernel(path, count, job == "kernel_fp16"); });
}
