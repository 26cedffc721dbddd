// Tab completion. Each shell's script asks the command, so it never goes out of date.
#pragma once

#include <CLI/CLI.hpp>
#include <span>

#include "cli/commands.h"

namespace loadcombine::cli {

// The first argument of a completion request. The words typed so far follow; the last may be empty.
inline constexpr std::string_view kCompleteWord = "__complete";

// The completions of the last word, one on each line. With none, the shell offers files.
std::string Completions(const CLI::App& app, std::span<const std::string> words);

absl::StatusOr<Outcome> RunCompletion(const Arguments& arguments);

}  // namespace loadcombine::cli
