// What a device must offer for the kernels to load onto it and save from it.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <concepts>
#include <cstddef>

#include "loadcombine/core/buffer.h"
#include "loadcombine/core/place.h"

namespace loadcombine {

// Copies may be asynchronous: both ranges stay alive and untouched until the next Wait() returns,
// and Wait() is called after a failure too. One load or save makes one call at a time, though not
// always from the same thread.
//
// If the place is "cpu", payloads are read straight into what Allocate returns, with no copy call.
template <typename Context>
concept DeviceContext = requires(const Context& context, void* to, const void* from,
                                 std::size_t bytes) {
  { context.GetPlace() } -> std::convertible_to<Place>;
  // `bytes` is never 0. The buffer may outlive the context.
  { context.Allocate(bytes) } -> std::same_as<absl::StatusOr<Buffer>>;
  { context.CopyToDevice(to, from, bytes) } -> std::same_as<absl::Status>;
  { context.CopyToHost(to, from, bytes) } -> std::same_as<absl::Status>;
  // Returns when no earlier copy is in flight, with the first error among them.
  { context.Wait() } -> std::same_as<absl::Status>;
};

// Optional: a context that copies faster from host memory of its own, pinned memory say.
template <typename Context>
concept HasStagingMemory = requires(const Context& context, std::size_t bytes) {
  { context.AllocateStaging(bytes) } -> std::same_as<absl::StatusOr<Buffer>>;
};

}  // namespace loadcombine
