// A C++ host for any Paddle, which makes a predictor and says what came of it. The wheel ships no
// header for the predictor, so the little that is used is declared here.
#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <iostream>
#include <memory>
#include <string>

namespace paddle {
struct AnalysisConfig {
  AnalysisConfig(const std::string& program, const std::string& parameters);
  alignas(64) std::array<char, 1 << 16> storage;
};
}  // namespace paddle

namespace paddle_infer {
class Predictor;
std::shared_ptr<Predictor> CreatePredictor(const paddle::AnalysisConfig& config);
}  // namespace paddle_infer

int main(int /*argc*/, char** argv) {
  paddle_infer::CreatePredictor(paddle::AnalysisConfig(argv[1], argv[2]));
  using Count = std::int64_t (*)(const char*);
  const auto count = reinterpret_cast<Count>(dlsym(RTLD_DEFAULT, "loadcombine_paddle_count"));
  std::cout << (count != nullptr ? count("tensors") : 0) << " tensors served\n";
}
