// A C++ host for any Paddle, which makes a predictor and says what came of it.
#include <dlfcn.h>

#include <cstdint>
#include <iostream>

#include "../plugin/predictor.h"

int main(int /*argc*/, char** argv) {
  paddle_infer::CreatePredictor(paddle::AnalysisConfig(argv[1], argv[2]));
  using Count = std::int64_t (*)(const char*);
  const auto count = reinterpret_cast<Count>(dlsym(RTLD_DEFAULT, "loadcombine_paddle_count"));
  std::cout << (count != nullptr ? count("tensors") : 0) << " tensors served\n";
}
