// Where a tensor's bytes live.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "loadcombine/core/cxx20.h"

namespace loadcombine {

struct Place {
  // "cpu" is memory that the host can address. Any other name is a context's own choice.
  std::string backend = "cpu";
  int device = 0;

  bool is_cpu() const { return backend == "cpu"; }
  bool operator==(const Place&) const = default;
};

// "cpu", or "cuda:1".
std::string ToString(const Place& place);

// Parses "cpu", or "NAME:N" for a backend that OpenDevice knows, such as "cuda:1". A bare name
// means device 0. It does not check that the device exists. Thread-safe.
std::optional<Place> ParsePlace(std::string_view text);

}  // namespace loadcombine
