// Which mode to use, from the times.
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "cli/bench/results.h"
#include "core/status.h"

namespace loadcombine::cli {
namespace {

constexpr std::size_t kMinRunsToCompare = 3;
constexpr std::array kStartingStates = {State::kCold, State::kFirst};

// Every run of `a` beats every run of `b`, and the medians differ by enough to matter.
bool IsClearlyFaster(const Times& a, const Times& b) {
  constexpr double kMinRatio = 1.1;
  constexpr double kMinSeconds = 1e-3;
  return std::min(a.size(), b.size()) >= kMinRunsToCompare &&
         std::ranges::max(a) < std::ranges::min(b) && MedianOf(b) >= kMinRatio * MedianOf(a) &&
         MedianOf(b) - MedianOf(a) >= kMinSeconds;
}

// "1.4x as fast on a cold load and 2.0x as fast on a first load", or nothing.
std::string WinsOver(const MethodResult& a, const MethodResult& b) {
  std::vector<std::string> wins;
  for (const State state : kStartingStates) {
    if (!IsClearlyFaster(a.in(state), b.in(state))) continue;
    wins.push_back(Cat(absl::StrFormat("%.1fx", MedianOf(b.in(state)) / MedianOf(a.in(state))),
                       " as fast on a ", StateName(state), " load"));
  }
  return absl::StrJoin(wins, " and ");
}

double StartingSeconds(const MethodResult& result) {
  double seconds = 0;
  for (const State state : kStartingStates)
    seconds += result.in(state).empty() ? 0 : MedianOf(result.in(state));
  return seconds;
}

// What a mode asks of its user, beside its speed. Nothing if it can simply replace auto.
std::string ConditionOf(LoadMode mode, const BenchResults& results) {
  if (mode == LoadMode::kDirect)
    return "Use it if the model is read only once: it caches nothing, so each restart is cold";
  if (mode != LoadMode::kMap) return "";
  return Cat("Use it if the files are never rewritten in place while the model is in use",
             results.has_checksums ? "; it verifies checksums only with --verify-mapped" : "");
}

// A mode that fell back to copying differs from copy only by chance.
bool FellBack(const MethodResult& result) {
  return (result.method.mode == LoadMode::kMap && result.mapped_bytes == 0) ||
         (result.method.mode == LoadMode::kDirect && result.direct_bytes == 0);
}

}  // namespace

double MedianOf(Times times) {
  std::ranges::sort(times);
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}

ModeAdvice AdviseMode(const BenchResults& results) {
  const MethodResult& automatic = results.methods.front();
  const std::size_t runs =
      std::max(automatic.in(State::kCold).size(), automatic.in(State::kFirst).size());
  if (runs < kMinRunsToCompare) {
    return {"auto",
            {Cat("Fewer than ", kMinRunsToCompare, " runs cannot tell a gain from noise.")}};
  }

  const MethodResult* best = &automatic;
  std::vector<std::string> reasons;
  for (const MethodResult& other : results.methods) {
    const std::string wins = WinsOver(other, automatic);
    if (other.method.is_limit || wins.empty() || FellBack(other)) continue;

    const std::string losses = WinsOver(automatic, other);
    const std::string condition = ConditionOf(other.method.mode, results);
    reasons.push_back(Cat("Beside auto, ", other.method.name, " is ", wins,
                          losses.empty() ? "" : ", but auto is " + losses, ".",
                          condition.empty() ? "" : Cat(" ", condition, ".")));
    if (losses.empty() && condition.empty() && StartingSeconds(other) < StartingSeconds(*best))
      best = &other;
  }

  if (reasons.empty()) reasons.emplace_back("No mode is faster by more than the noise.");
  return {best->method.name, std::move(reasons)};
}

}  // namespace loadcombine::cli
