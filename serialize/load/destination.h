// Where the chunks of a plan end up: in host memory, on a device, or only in checksums.
#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <memory>
#include <vector>

#include "loadcombine/core/device.h"
#include "serialize/load/piece_reader.h"

namespace loadcombine {

class Destination {
 public:
  virtual ~Destination() = default;

  // Called once, on the thread that started the load, while other workers may be in Fill already.
  virtual absl::Status Start() { return absl::OkStatus(); }

  // Different workers may call at once.
  virtual absl::Status Fill(std::size_t worker, RunReader& reader, std::size_t chunk,
                            std::span<const Piece> pieces) = 0;

  // Waits until every byte has landed. Must be called after a failure too.
  virtual absl::Status Finish() { return absl::OkStatus(); }

  // How long Fill waited for pages, summed over the workers.
  virtual std::chrono::nanoseconds page_time() const { return {}; }
  virtual bool is_reload() const { return false; }

  // One buffer for each transfer, after a success.
  virtual std::vector<Buffer> TakeOutputs() = 0;
};

// All three borrow the plan and the device's context.

// For a context whose place is the CPU: reads straight into the outputs.
absl::StatusOr<std::unique_ptr<Destination>> HostDestination(const LoadOptions& options,
                                                             const Plan& plan);

// For any other: reads into a ring of staging slots, and copies from there.
std::unique_ptr<Destination> DeviceDestination(const Device& device, const Plan& plan,
                                               std::size_t workers);

// Keeps only the sum of each block, and gives those as the outputs. The plan must be aligned to
// blocks, and the readers must check the records that have seals.
absl::StatusOr<std::unique_ptr<Destination>> SumsDestination(const Plan& plan, std::size_t workers);

}  // namespace loadcombine
