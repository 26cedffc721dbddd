// Paddle's wheel exports its predictor but ships no header for it. This declares what tests use.
#pragma once

#include <array>
#include <memory>
#include <string>

namespace paddle {
struct AnalysisConfig {
  AnalysisConfig(const std::string& program, const std::string& parameters);
  void SwitchIrOptim(int on);
  alignas(64) std::array<char, 1 << 16> storage;
};
}  // namespace paddle

namespace paddle_infer {
class Predictor;
std::shared_ptr<Predictor> CreatePredictor(const paddle::AnalysisConfig& config);
}  // namespace paddle_infer
