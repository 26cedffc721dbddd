// A C++ program that knows nothing of loadcombine, but for printing its counts if it is there.
#include <dlfcn.h>

#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

#include "paddle/phi/core/dense_tensor.h"
#include "predictor.h"

namespace pir {
void LoadCombineFunction(const std::string& path, const std::vector<std::string>& names,
                         std::vector<phi::DenseTensor*>* out, bool fp16, phi::Place place);
}  // namespace pir

int main(int /*argc*/, char** argv) {
  try {
    paddle::AnalysisConfig config(argv[1], argv[2]);
    config.SwitchIrOptim(0);
    paddle_infer::CreatePredictor(config);

    // A CPU wheel cannot do this, and it is Paddle that must be the one to say so.
    phi::DenseTensor tensor;
    std::vector<phi::DenseTensor*> out = {&tensor};
    pir::LoadCombineFunction(argv[2], {"w"}, &out, false, phi::GPUPlace(0));
  } catch (const std::exception& error) {
    const bool ours = std::string(error.what()).find("loadcombine:") != std::string::npos;
    std::cout << (ours ? "our error" : "Paddle's error");
  }
  using Count = std::int64_t (*)(const char*);
  if (const auto count = reinterpret_cast<Count>(dlsym(RTLD_DEFAULT, "loadcombine_paddle_count"))) {
    std::cout << ", " << count("loads") << " served, " << count("delegated") << " delegated";
  }
}
