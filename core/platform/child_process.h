// The platform seam's new processes, which only the command's benchmark needs.
#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <string>

namespace loadcombine {

struct ProcessResult {
  std::string output;  // Its stdout and stderr together.
  int exit_status = 0;
  int signal = 0;  // The one that ended it, if any.
};

// Runs this program again, and waits for it. The first of `words` is the name that this process was
// started with. Polls for an interruption, and after any failure the child is gone.
absl::StatusOr<ProcessResult> RunThisProgram(std::span<const std::string> words);

}  // namespace loadcombine
