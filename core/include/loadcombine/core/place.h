// Where a tensor's bytes live.
#pragma once

#include <string>

namespace loadcombine {

struct Place {
  // "cpu" is memory that the host can address. Any other name is a context's own choice.
  std::string backend = "cpu";
  int device = 0;

  bool is_cpu() const { return backend == "cpu"; }
  bool operator==(const Place&) const = default;
};

// "cpu", or "npu:1".
inline std::string ToString(const Place& place) {
  return place.is_cpu() ? place.backend : place.backend + ":" + std::to_string(place.device);
}

}  // namespace loadcombine
