// Spreading a list of tasks over short-lived threads.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include <cstddef>

namespace loadcombine {

// Runs task(0) to task(count - 1), started in that order, on up to `workers` threads. Worker 0 is
// the calling thread, and always runs task 0. A failure or an interruption stops new tasks from
// starting, and the lowest task's error is returned.
//
// No thread outlives the call, so there is no pool for fork() to break. If a thread cannot be
// started, the others do its share.
absl::Status ParallelFor(std::size_t count, std::size_t workers,
                         absl::FunctionRef<absl::Status(std::size_t task, std::size_t worker)> run);

}  // namespace loadcombine
