// Where the chunks of a plan end up: in host memory, on a device, or nowhere.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <vector>

#include "loadcombine/core/device.h"
#include "serialize/piece_reader.h"

namespace loadcombine {

class Destination {
 public:
  // Allocates all the outputs of `plan`, which it borrows.
  static absl::StatusOr<std::unique_ptr<Destination>> On(const Device& device, const Plan& plan,
                                                         std::size_t workers);
  // Reads, and keeps nothing.
  static std::unique_ptr<Destination> Nowhere(std::size_t workers);

  virtual ~Destination() = default;

  // Different workers may call at once.
  virtual absl::Status Fill(std::size_t worker, PieceReader& reader, std::size_t chunk,
                            std::span<const Piece> pieces) = 0;

  // Waits until every byte has landed, and hands over one buffer for each transfer, or none at all
  // for Nowhere. Must be called after a failure too.
  virtual absl::StatusOr<std::vector<Buffer>> Finish() = 0;
};

}  // namespace loadcombine
