// The casts on their own, on data that stays in the L2 cache. Cast/float32/bfloat16/avx512 is one.
#include <benchmark/benchmark.h>

#include <random>
#include <string>
#include <vector>

#include "core/cast/numbers.h"
#include "core/cast/variants.h"
#include "core/status.h"

namespace loadcombine::bench {
namespace {

constexpr std::size_t kCastElements = 16 << 10;

std::vector<std::byte> WeightsOf(DataType dtype) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 0.05F);
  std::vector<float> weights(kCastElements);
  for (float& weight : weights) weight = normal(random);

  std::vector<std::byte> stored(kCastElements * SizeOf(dtype));
  CastFloats(DataType::kFloat32, reinterpret_cast<const std::byte*>(weights.data()), dtype,
             stored.data(), kCastElements);
  return stored;
}

void TimeCast(benchmark::State& state, CastFunction cast, DataType from_type, DataType to_type) {
  const std::vector<std::byte> from = WeightsOf(from_type);
  std::vector<std::byte> to(kCastElements * SizeOf(to_type));
  while (state.KeepRunning()) {
    benchmark::DoNotOptimize(RunCast(cast, from.data(), to.data(), kCastElements));
    benchmark::ClobberMemory();
  }
  state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(from.size()));
  state.SetItemsProcessed(state.iterations() * static_cast<std::int64_t>(kCastElements));
}

[[maybe_unused]] const bool kRegistered = [] {
  for (const DataType from : AllDataTypes()) {
    for (const DataType to : AllDataTypes()) {
      for (const auto& variant : CastVariants().usable()) {
        const CastFunction cast = variant.run(from, to);
        if (cast == nullptr) continue;
        const std::string name = Cat("Cast/", NameOf(from), "/", NameOf(to), "/", variant.name);
        benchmark::RegisterBenchmark(name.c_str(), TimeCast, cast, from, to)->MinTime(0.05);
      }
    }
  }
  return true;
}();

}  // namespace
}  // namespace loadcombine::bench
