// loadcombine's side of the comparison. bench/compare/worker.py describes the protocol.
#include <chrono>
#include <iostream>
#include <string>

#include "loadcombine/kernels/load_combine.h"

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: bench_worker FILE TENSORS fp16|plain\n";
    return 2;
  }
  const bool fp16 = std::string(argv[3]) == "fp16";
  std::cout << "ready" << std::endl;
  for (std::string request; std::getline(std::cin, request);) {
    std::chrono::duration<double> elapsed{};
    {
      std::vector<loadcombine::DenseTensor> tensors(std::strtoul(argv[2], nullptr, 10));
      std::vector<loadcombine::DenseTensor*> out;
      out.reserve(tensors.size());
      for (loadcombine::DenseTensor& tensor : tensors) out.push_back(&tensor);
      const auto start = std::chrono::steady_clock::now();
      const absl::Status status = loadcombine::LoadCombineKernel<float>(loadcombine::CPUContext(),
                                                                        argv[1], fp16, false, out);
      elapsed = std::chrono::steady_clock::now() - start;
      if (!status.ok()) {
        std::cerr << status << '\n';
        return 1;
      }
    }
    std::cout << elapsed.count() << std::endl;
  }
}
