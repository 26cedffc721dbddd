// What bench has measured, and what follows from it.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "cli/bench/trial.h"

namespace loadcombine::cli {

// In seconds. Empty if not measured.
using Times = std::vector<double>;

// `times` is not empty.
double MedianOf(Times times);

struct MethodResult {
  Method method;
  std::array<Times, kStates.size()> times;
  std::uint64_t mapped_bytes = 0;
  std::uint64_t direct_bytes = 0;  // The most of any load.

  Times& in(State state) { return times.at(static_cast<std::size_t>(state)); }
  const Times& in(State state) const { return times.at(static_cast<std::size_t>(state)); }
};

struct BenchResults {
  std::vector<std::filesystem::path> files;
  std::uint64_t file_bytes = 0;
  std::size_t records = 0;
  std::uint64_t bytes = 0;  // Of the payloads, as stored.
  bool has_checksums = false;
  std::vector<MethodResult> methods;  // auto is the first.
  std::vector<std::string> notes;     // What was not measured, and what the times do not show.
};

struct ModeAdvice {
  std::string_view mode;
  std::vector<std::string> reasons;  // Sentences.
};

// Goes by cold and first loads, which are what a starting program meets.
ModeAdvice AdviseMode(const BenchResults& results);

std::string BenchAsText(const BenchResults& results, const Arguments& arguments);
std::string BenchAsJson(const BenchResults& results, const Arguments& arguments);

}  // namespace loadcombine::cli
