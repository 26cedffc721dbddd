// loadcombine bench: brings the machine into each state, and has the methods take turns in it.
#include <absl/strings/str_format.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <iostream>
#include <thread>

#include "cli/bench/results.h"
#include "cli/bench/stored_model.h"
#include "cli/progress_bar.h"
#include "cli/table.h"
#include "core/interruption.h"
#include "core/memory/arena.h"
#include "core/platform/platform.h"
#include "core/status.h"
#include "frontend/advice.h"
#include "loadcombine/core/device_registry.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/load/cast_rules.h"

namespace loadcombine::cli {
namespace {

constinit std::atomic<int> caught_signal = 0;

// Holds back the first Ctrl-C or SIGTERM until it is destroyed, and interrupts the work instead.
class DeferredSignals {
 public:
  DeferredSignals() {
    for (const int signal : {SIGINT, SIGTERM}) {
      if (std::signal(signal, Catch) == SIG_IGN) std::signal(signal, SIG_IGN);
    }
  }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals() {
    if (caught_signal != 0) std::raise(caught_signal);
  }

 private:
  static void Catch(int signal) {
    caught_signal = signal;
    std::signal(signal, SIG_DFL);
  }
};

// What a load takes of the host's memory.
absl::StatusOr<std::uint64_t> HostBytes(std::span<const Record> records,
                                        const Arguments& arguments) {
  const LoadOptions options = LoadOptionsOf(arguments, arguments.mode, {});
  LC_ASSIGN_OR_RETURN(CastRules casts, CastRules::For(options));
  std::uint64_t bytes = 0;
  for (const Record& record : records) {
    if (record.kind == RecordKind::kVocab) {
      bytes += record.bytes;
    } else if (arguments.place.is_cpu()) {
      // The load itself reports a cast that cannot be made.
      const absl::StatusOr<Conversion> cast = casts.ConversionOf(record);
      bytes += cast.ok() ? cast->OutputBytes(record.bytes) : record.bytes;
    }
  }
  return bytes;
}

class Benchmark {
 public:
  Benchmark(const Arguments& arguments, const CacheControl& cache, BenchResults& results)
      : arguments_(arguments), cache_(cache), results_(results) {}

  // Chooses the methods and states that fit in memory.
  absl::Status Plan(std::uint64_t host_bytes) {
    const std::uint64_t memory = AvailableMemory().value_or(UINT64_MAX) / 10 * 9;
    if (host_bytes > memory) {
      return absl::ResourceExhaustedError(
          Cat(Printable(arguments_.model), ": a load takes ", ReadableSize(host_bytes), ", and ",
              ReadableSize(memory), " of memory can be spared; try one of its shards, or --dtype"));
    }
    const bool has_limit = cache_.bytes() <= memory;
    for (const Method& method : kMethods) {
      if (method.is_limit ? has_limit : method.mode != LoadMode::kMap || arguments_.place.is_cpu())
        results_.methods.push_back({.method = method});
    }
    Note(has_limit ? "Plain reads are the machine's limit: no parsing, cast, checksum or upload."
                   : "The machine's limit is not measured: the files do not fit in memory.");

    const std::uint64_t peak_bytes = std::max(host_bytes, has_limit ? cache_.bytes() : 0);
    fits_in_cache_ = cache_.bytes() <= memory - peak_bytes;
    if (!fits_in_cache_)
      Note("Only cold loads are measured: memory cannot hold both the files and the tensors.");
    needs_rest_ = peak_bytes >= Arena::kMinMappedBytes;
    return absl::OkStatus();
  }

  absl::Status Measure() {
    LC_RETURN_IF_ERROR(MeasureCold());
    if (fits_in_cache_) {
      LC_RETURN_IF_ERROR(cache_.Fill());
      LC_RETURN_IF_ERROR(TakeTurns(State::kFirst, arguments_.runs, [&] { return Rest(); }));
      LC_RETURN_IF_ERROR(TakeTurns(State::kRepeated, 1, [] { return absl::OkStatus(); }));
    }
    NoteFallbacks();
    return absl::OkStatus();
  }

 private:
  using Clock = std::chrono::steady_clock;

  void Note(std::string note) { results_.notes.push_back(std::move(note)); }

  // Cold times count only if the files were seen to leave the cache before each of them.
  absl::Status MeasureCold() {
    if (!FeaturesOfPlatform().direct_reads) {
      Note("Cold loads are not measured: this system does not show what is in the page cache.");
      return absl::OkStatus();
    }

    constexpr double kMaxCachedShare = 0.02;
    double cached = 0;
    absl::Status status = TakeTurns(State::kCold, arguments_.runs, [&]() -> absl::Status {
      LC_ASSIGN_OR_RETURN(cached, cache_.Drop());
      return cached > kMaxCachedShare ? absl::AbortedError("still cached") : absl::OkStatus();
    });
    if (cached <= kMaxCachedShare) {
      if (cache_.is_on_network())
        Note("The files are on a network or FUSE mount, whose server may cache them when cold.");
      return status;
    }

    for (MethodResult& result : results_.methods) result.in(State::kCold).clear();
    Note(absl::StrFormat(
        "Cold loads are not measured: %.0f%% of the model stayed in the page cache. It may be on "
        "tmpfs or a network mount, or mapped by another process.",
        cached * 100));
    return absl::OkStatus();
  }

  // A virtual machine may give memory back to its host two seconds after it is freed, and it is
  // slower from then on. Without this wait, a first load would get the last one's fast pages.
  absl::Status Rest() const {
    const auto end = memory_freed_ + std::chrono::duration<double>(arguments_.rest_seconds);
    while (needs_rest_ && Clock::now() < end) {
      LC_RETURN_IF_ERROR(CheckInterruption());
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    return absl::OkStatus();
  }

  // Each round reverses the order, so that none always follows the same one.
  absl::Status TakeTurns(State state, std::size_t rounds,
                         absl::FunctionRef<absl::Status()> prepare) {
    const std::size_t count = results_.methods.size();
    for (std::size_t round = 0; round < rounds; ++round) {
      for (std::size_t turn = 0; turn < count; ++turn) {
        MethodResult& result = results_.methods[round % 2 == 0 ? turn : count - 1 - turn];
        const Method& method = result.method;
        if (method.is_limit && method.mode == LoadMode::kDirect && state != State::kCold) continue;

        bar_.Show(
            Cat(StateName(state), " loads, round ", round + 1, " of ", rounds, ": ", method.name));
        LC_RETURN_IF_ERROR(prepare());
        LC_ASSIGN_OR_RETURN(const Trial trial, RunTrial(arguments_, method, state));
        if (results_.bytes - std::min(results_.bytes, trial.mapped_bytes) >= Arena::kMinMappedBytes)
          memory_freed_ = Clock::now();

        Times& times = result.in(state);
        times.insert(times.end(), trial.seconds.begin(), trial.seconds.end());
        result.mapped_bytes = trial.mapped_bytes;
        result.direct_bytes = std::max(result.direct_bytes, trial.direct_bytes);
      }
    }
    return absl::OkStatus();
  }

  void NoteFallbacks() {
    for (const MethodResult& result : results_.methods) {
      const bool has_times = std::ranges::any_of(result.times, std::not_fn(&Times::empty));
      if (result.method.is_limit || !has_times) continue;
      if (result.method.mode == LoadMode::kDirect && result.direct_bytes == 0)
        Note("direct fell back to copy: this model or file system has no direct reads.");
      if (result.method.mode == LoadMode::kMap && result.mapped_bytes < results_.bytes) {
        Note(Cat("map had to copy ", ReadableSize(results_.bytes - result.mapped_bytes),
                 "; `loadcombine load --mode map` says why."));
      }
    }
  }

  const Arguments& arguments_;
  const CacheControl& cache_;
  BenchResults& results_;
  bool fits_in_cache_ = false;
  bool needs_rest_ = false;
  Clock::time_point memory_freed_ = Clock::now();
  ProgressBar bar_;
};

// Closes the model again, so that nothing here holds its files or its unpacked bytes.
absl::StatusOr<CacheControl> Examine(const Arguments& arguments, BenchResults& results,
                                     std::uint64_t& host_bytes) {
  LC_ASSIGN_OR_RETURN(const StoredModel stored, OpenStoredModel(arguments));
  std::ranges::for_each(stored.model.warnings, Warn);
  LC_ASSIGN_OR_RETURN(CacheControl cache, CacheControl::For(stored.files));
  const absl::StatusOr<std::vector<Record>> records = BuildIndex(stored.model);
  if (!records.ok()) return frontend::WithProgramAdvice(stored.model, records.status());

  for (const Record& record : *records) {
    LC_RETURN_IF_ERROR(CheckSupported(record));
    results.bytes += record.bytes;
    results.has_checksums |= record.seal || record.range_checksums;
  }
  results.records = records->size();
  results.files = stored.files;
  results.file_bytes = cache.bytes();
  LC_ASSIGN_OR_RETURN(host_bytes, HostBytes(*records, arguments));
  return cache;
}

}  // namespace

absl::StatusOr<Outcome> RunBench(const Arguments& arguments) {
  if (!arguments.trial.empty()) return ServeTrial(arguments);

  BenchResults results;
  std::uint64_t host_bytes = 0;
  LC_ASSIGN_OR_RETURN(const CacheControl cache, Examine(arguments, results, host_bytes));
  LC_RETURN_IF_ERROR(OpenDevice(arguments.place).status());

  const DeferredSignals signals;
  absl::Status status;
  {
    Benchmark benchmark(arguments, cache, results);
    LC_RETURN_IF_ERROR(benchmark.Plan(host_bytes));
    std::cerr << "loadcombine: dropping the model's files from the page cache for cold loads; "
                 "those that were cached are cached again at the end\n";
    const auto should_stop = [] { return caught_signal != 0; };
    InterruptionScope scope(should_stop);
    status = benchmark.Measure();
  }

  if (caught_signal != 0)
    std::cerr << "loadcombine: restoring the page cache; Ctrl-C again skips that\n";
  status.Update(cache.Restore());
  LC_RETURN_IF_ERROR(status);
  return Outcome{arguments.json ? BenchAsJson(results, arguments)
                                : BenchAsText(results, arguments)};
}

}  // namespace loadcombine::cli
