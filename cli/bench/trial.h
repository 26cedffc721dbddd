// Timing loads in a new process. The command runs itself for that, as
//
//   loadcombine __trial METHOD STATE bench MODEL OPTIONS...
#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cli/commands.h"

namespace loadcombine::cli {

inline constexpr std::string_view kTrialWord = "__trial";

enum class State : std::uint8_t {
  kCold,     // The first load of a process, with the files not in the page cache.
  kFirst,    // The first load of a process, with the files cached.
  kRepeated  // A later load of a process that keeps loading and freeing.
};

inline constexpr std::array kStates = {State::kCold, State::kFirst, State::kRepeated};

inline std::string_view StateName(State state) {
  return state == State::kCold ? "cold" : state == State::kFirst ? "first" : "repeated";
}

// A way to bring the model into memory: one of load's modes, or a plain read of its files.
struct Method {
  std::string_view name;
  LoadMode mode;
  bool is_limit = false;
};

inline constexpr std::array kMethods = {Method{"auto", LoadMode::kAuto},
                                        Method{"copy", LoadMode::kCopy},
                                        Method{"direct", LoadMode::kDirect},
                                        Method{"map", LoadMode::kMap},
                                        Method{"plain read", LoadMode::kCopy, true},
                                        Method{"plain direct read", LoadMode::kDirect, true}};

struct Trial {
  std::vector<double> seconds;  // Of each load. Empty if the system refuses the method.
  // Of the last load.
  std::uint64_t mapped_bytes = 0;
  std::uint64_t direct_bytes = 0;
};

// Has a new process time one load, or `arguments.runs` repeated ones, with the options of this
// process. The caller brings the page cache into `state`.
absl::StatusOr<Trial> RunTrial(const Arguments& arguments, const Method& method, State state);

// That process's side. `arguments.trial` has METHOD and STATE.
absl::StatusOr<Outcome> ServeTrial(const Arguments& arguments);

}  // namespace loadcombine::cli
