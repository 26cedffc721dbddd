// Where a tensor's bytes live.
#pragma once

#include <optional>
#include <string>
#include <string_view>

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

// The places that the library has a context for: "cpu", "cuda:N", and "cuda" for cuda:0.
std::optional<Place> ParsePlace(std::string_view text);

}  // namespace loadcombine
