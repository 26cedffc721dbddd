#include "cli/bench/trial.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <sstream>

#include "cli/bench/plain_read.h"
#include "cli/bench/stored_model.h"
#include "core/interruption.h"
#include "core/memory/arena.h"
#include "core/platform/child_process.h"
#include "core/status.h"
#include "core/stopwatch.h"
#include "loadcombine/core/device_registry.h"

namespace loadcombine::cli {
namespace {

// The child prints this, the nanoseconds, the mapped bytes and the direct bytes for each load.
constexpr std::string_view kSampleWord = "sample";

std::string SampleLine(std::chrono::nanoseconds time, std::uint64_t mapped, std::uint64_t direct) {
  return Cat(kSampleWord, " ", time.count(), " ", mapped, " ", direct, "\n");
}

// The time includes opening the model, and not freeing it.
absl::StatusOr<std::string> TimeLoad(const Arguments& arguments, const LoadOptions& options) {
  Stopwatch stopwatch;
  LC_ASSIGN_OR_RETURN(const Model model, OpenArgument(arguments.model, arguments));
  LC_ASSIGN_OR_RETURN(const Loaded loaded, Load(model, options));
  if (arguments.place.is_cpu()) {
    for (const Value& value : loaded.values) {
      const auto* rows = std::get_if<SelectedRows>(&value);
      if (const auto* tensor = rows != nullptr ? &rows->value : std::get_if<DenseTensor>(&value))
        TouchEveryPage(tensor->data(), tensor->nbytes());
    }
  }
  return SampleLine(stopwatch.Lap(), loaded.mapped_bytes, loaded.report.direct_bytes);
}

// Gets its pages as a load does, since the best page size depends on the machine's state.
absl::StatusOr<std::string> TimePlainRead(const PlainReader& reader, PlainReader::Way way,
                                          std::size_t threads) {
  constexpr std::size_t kMaxBufferedThreads = 16;
  constexpr std::size_t kMinDiskThreads = 8;  // They mostly wait.
  if (threads == 0) {
    threads = std::min(UsableCpus(), kMaxBufferedThreads);
    if (way != PlainReader::Way::kCached) threads = std::max(threads, kMinDiskThreads);
  }

  Stopwatch stopwatch;
  // An arena of a block or more starts on a page.
  LC_ASSIGN_OR_RETURN(const std::shared_ptr<Arena> arena,
                      Arena::Create(std::max(reader.output_bytes(), Arena::kBlockBytes)));
  const Buffer out = arena->Take(0, std::max<std::size_t>(reader.output_bytes(), 1));
  const absl::Status status =
      reader.ReadInto(out.data(), {.threads = threads,
                                   .way = way,
                                   .chunk_bytes = Arena::kBlockBytes,
                                   .prepare = std::bind_front(&Arena::Prepare, arena)});
  if (absl::IsUnimplemented(status)) return std::string();
  LC_RETURN_IF_ERROR(status);
  TouchEveryPage(out.data(), reader.output_bytes());
  return SampleLine(stopwatch.Lap(), 0,
                    way == PlainReader::Way::kDirect ? reader.output_bytes() : 0);
}

template <typename Time>
absl::StatusOr<Outcome> TimeInState(State state, std::size_t runs, Time time) {
  constexpr std::size_t kWarmUpLoads = 3;  // The page policy settles on the third.
  const std::size_t skipped = state == State::kRepeated ? kWarmUpLoads : 0;
  const std::size_t loads = state == State::kRepeated ? skipped + runs : 1;
  Outcome outcome;
  for (std::size_t load = 0; load < loads; ++load) {
    LC_ASSIGN_OR_RETURN(const std::string line, time());
    if (load >= skipped) outcome.text += line;
  }
  return outcome;
}

}  // namespace

absl::StatusOr<Trial> RunTrial(const Arguments& arguments, const Method& method, State state) {
  std::vector<std::string> words = arguments.launcher;
  words.insert(words.end(), {Cat(kTrialWord), Cat(method.name), Cat(StateName(state))});
  words.insert(words.end(), arguments.words.begin(), arguments.words.end());
  LC_ASSIGN_OR_RETURN(const ProcessResult child, RunThisProgram(words));
  LC_RETURN_IF_ERROR(CheckInterruptionAfterSignal());  // Ctrl-C reaches the child too.
  if (child.signal != 0) {
    return Unavailable("the process for ", method.name, " was ended by signal ", child.signal,
                       "; memory may have run out");
  }
  if (child.exit_status != 0) {
    return Unavailable(
        absl::StripPrefix(absl::StripAsciiWhitespace(child.output), "loadcombine: "));
  }

  Trial trial;
  std::istringstream output(child.output);
  for (std::string word; output >> word;) {
    double nanoseconds = 0;
    if (word == kSampleWord && output >> nanoseconds >> trial.mapped_bytes >> trial.direct_bytes)
      trial.seconds.push_back(nanoseconds / 1e9);
  }
  const bool may_be_refused = method.is_limit && method.mode == LoadMode::kDirect;
  if (trial.seconds.empty() && !may_be_refused)
    return Unavailable("the process for ", method.name, " gave no time");
  return trial;
}

absl::StatusOr<Outcome> ServeTrial(const Arguments& arguments) {
  const auto* method = std::ranges::find(kMethods, arguments.trial.at(0), &Method::name);
  const auto* state =
      std::ranges::find(kStates, arguments.trial.at(1), [](State each) { return StateName(each); });
  if (method == kMethods.end() || state == kStates.end())
    return InvalidArgument(kTrialWord, " is for the use of bench");

  if (method->is_limit) {
    // Finding the files is not timed, and caches their headers or all of a packed one.
    LC_ASSIGN_OR_RETURN(const StoredModel stored, OpenStoredModel(arguments));
    LC_ASSIGN_OR_RETURN(const PlainReader reader, PlainReader::For(stored.files));
    auto way = PlainReader::Way::kCached;
    if (*state == State::kCold) {
      const bool is_direct = method->mode == LoadMode::kDirect;
      way = is_direct ? PlainReader::Way::kDirect : PlainReader::Way::kIntoCache;
      LC_ASSIGN_OR_RETURN(const CacheControl cache, CacheControl::For(stored.files));
      LC_RETURN_IF_ERROR(cache.Drop().status());
    }
    return TimeInState(*state, arguments.runs,
                       [&] { return TimePlainRead(reader, way, arguments.threads); });
  }

  LC_ASSIGN_OR_RETURN(const OwnedDevice target, OpenDevice(arguments.place));
  const LoadOptions options = LoadOptionsOf(arguments, method->mode, target.device());
  return TimeInState(*state, arguments.runs, [&] { return TimeLoad(arguments, options); });
}

}  // namespace loadcombine::cli
