// The pipeline on cached files, back to back. Rates are in bytes of file, and leave out the time
// that it takes to free the outputs.
#include <benchmark/benchmark.h>
#include <unistd.h>

#include <filesystem>
#include <map>

#include "bench/workloads.h"
#include "core/status.h"
#include "loadcombine/loadcombine.h"

namespace loadcombine::bench {
namespace {

using MakeWorkload = Workload (*)();

// A workload as values, as bytes and as a file, which is removed when the program ends.
struct Fixture {
  explicit Fixture(MakeWorkload make)
      : values(make().value()),
        bytes(SaveToMemory(RefsTo(values)).value()),
        path(std::filesystem::temp_directory_path() /
             Cat("loadcombine-bench-", getpid(), "-", bytes.size())),
        saved(Save(RefsTo(values), path)) {}
  Fixture(const Fixture&) = delete;
  Fixture& operator=(const Fixture&) = delete;
  ~Fixture() { unlink(path.c_str()); }

  std::vector<Value> values;
  std::string bytes;
  std::filesystem::path path;
  absl::Status saved;
};

// `work` returns a StatusOr.
template <typename Work>
void Measure(benchmark::State& state, MakeWorkload make, Work work) {
  static std::map<MakeWorkload, Fixture> fixtures;
  const Fixture& fixture = fixtures.try_emplace(make, make).first->second;
  if (!fixture.saved.ok()) return state.SkipWithError(fixture.saved.ToString().c_str());
  while (state.KeepRunning()) {
    {
      const auto result = work(fixture);
      state.PauseTiming();
      if (!result.ok()) return state.SkipWithError(result.status().ToString().c_str());
    }
    state.ResumeTiming();
  }
  state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(fixture.bytes.size()));
}

absl::StatusOr<Loaded> LoadFile(const Fixture& fixture, const LoadOptions& options) {
  LC_ASSIGN_OR_RETURN(const Model model, OpenModel(fixture.path, {.find_program = false}));
  return Load(model, options);
}

void FromFile(benchmark::State& state, MakeWorkload make, const LoadOptions& options) {
  Measure(state, make, [&](const Fixture& fixture) { return LoadFile(fixture, options); });
}

void FromMemory(benchmark::State& state, MakeWorkload make) {
  Measure(state, make,
          [](const Fixture& fixture) { return Load(Model{{{OpenMemory(fixture.bytes)}}}); });
}

void Index(benchmark::State& state, MakeWorkload make) {
  Measure(state, make, [](const Fixture& fixture) -> absl::StatusOr<std::vector<Record>> {
    LC_ASSIGN_OR_RETURN(auto source, OpenFile(fixture.path));
    return BuildIndex(Model{{{std::move(source)}}});
  });
}

void ToFile(benchmark::State& state, MakeWorkload make, bool sync) {
  Measure(state, make, [&](const Fixture& fixture) -> absl::StatusOr<bool> {
    LC_RETURN_IF_ERROR(Save(RefsTo(fixture.values), fixture.path, {.sync = sync}));
    return true;
  });
}

#define LC_BENCHMARK(...) \
  BENCHMARK_CAPTURE(__VA_ARGS__)->UseRealTime()->Unit(benchmark::kMillisecond)

LC_BENCHMARK(FromFile, bert, BertBase, LoadOptions{});
LC_BENCHMARK(FromFile, bert_one_thread, BertBase, LoadOptions{.threads = 1});
LC_BENCHMARK(FromFile, bert_fp16, BertBase, LoadOptions{.fp16 = Fp16::kFloating});
LC_BENCHMARK(FromFile, small, SmallConvNet, LoadOptions{});
LC_BENCHMARK(FromFile, tiny_tensors, TinyTensors, LoadOptions{});
LC_BENCHMARK(FromFile, vocab_nfd, MultilingualVocab, LoadOptions{});
LC_BENCHMARK(FromFile, vocab_exact, MultilingualVocab,
             LoadOptions{.vocab_mode = VocabMode::kByteExact});
LC_BENCHMARK(FromMemory, bert, BertBase);
LC_BENCHMARK(Index, tiny_tensors, TinyTensors);
LC_BENCHMARK(ToFile, bert_synced, BertBase, true);
LC_BENCHMARK(ToFile, bert_unsynced, BertBase, false);

}  // namespace
}  // namespace loadcombine::bench
