// The casts on their own, on data that stays in the L2 cache.
#include <benchmark/benchmark.h>

#include <string>
#include <vector>

#include "core/cast/cast.h"

namespace loadcombine::bench {
namespace {

template <typename Cast>
void Register(std::string_view name, std::size_t element_size, Cast cast) {
  benchmark::RegisterBenchmark(("Cast/" + std::string(name)).c_str(), [=](benchmark::State& state) {
    const std::vector<std::byte> from(128 << 10, std::byte{0x3c});
    std::vector<std::byte> to(from.size() * 2);
    while (state.KeepRunning()) {
      cast(from.data(), to.data(), from.size() / element_size);
      benchmark::ClobberMemory();
    }
    state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(from.size()));
  });
}

[[maybe_unused]] const bool kRegistered = [] {
  for (const auto& variant : HalfVariants().usable()) {
    Register("float32/" + std::string(variant.name), sizeof(float), variant.run);
  }
  for (const DataType dtype : {DataType::kFloat64, DataType::kBFloat16, DataType::kFloat8E4M3FN}) {
    const Conversion conversion = Conversion::For(dtype, Fp16::kFloating)->WithoutCounting();
    Register(NameOf(dtype), SizeOf(dtype), std::bind_front(&Conversion::Apply, conversion));
  }
  return true;
}();

}  // namespace
}  // namespace loadcombine::bench
