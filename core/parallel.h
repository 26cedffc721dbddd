// Spreading a list of tasks over short-lived threads.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include <cstddef>

namespace loadcombine {

// Calls `run` for tasks 0 to count - 1, started in order, on up to `workers` threads. Worker 0 is
// the calling thread, and always runs task 0. A failure or an interruption stops new tasks from
// starting, and the lowest task's error is returned.
//
// No thread outlives the call, so there is no pool for fork() to break. If a thread cannot be
// started, the others do its share.
absl::Status ParallelFor(std::size_t count, std::size_t workers,
                         absl::FunctionRef<absl::Status(std::size_t task, std::size_t worker)> run);

// A pipeline of two stages. `produce` runs as ParallelFor's tasks do. `consume` runs on the calling
// thread, in order, and that thread produces too whenever it would have to wait.
//
// A task is produced only after the one `window` before it has been consumed, so the stages can
// share that many buffers. The error is the one that a loop of both on one thread would return.
absl::Status ParallelForInOrder(
    std::size_t count, std::size_t workers, std::size_t window,
    absl::FunctionRef<absl::Status(std::size_t task, std::size_t worker)> produce,
    absl::FunctionRef<absl::Status(std::size_t task)> consume);

}  // namespace loadcombine
