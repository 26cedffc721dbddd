#include "loadcombine/core/place.h"

#include <charconv>

namespace loadcombine {

std::string ToString(const Place& place) {
  return place.is_cpu() ? place.backend : place.backend + ":" + std::to_string(place.device);
}

std::optional<Place> ParsePlace(std::string_view text) {
  constexpr std::string_view kPrefix = "cuda:";
  if (text == "cpu") return Place();
  Place place{"cuda", 0};
  if (text == place.backend) return place;
  if (!text.starts_with(kPrefix)) return std::nullopt;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data() + kPrefix.size(), end, place.device);
  return error == std::errc() && stop == end && place.device >= 0 ? std::optional(place)
                                                                  : std::nullopt;
}

}  // namespace loadcombine
