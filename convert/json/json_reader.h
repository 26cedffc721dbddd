// Parses a JSON object with simdjson, and turns its errors into statuses.
#pragma once

#include <simdjson.h>

#include <string_view>

#include "core/status.h"
#include "serialize/io/text.h"

namespace loadcombine {

// The object lives as long as `parser`. An error calls the text `what`, and gives the line, the
// column and the offset.
//
// It also takes the numbers that Python's json module writes. An integer beyond 64 bits reads as a
// double, Infinity as the largest double, and NaN as null.
absl::StatusOr<simdjson::dom::object> ParseJsonObject(simdjson::dom::parser& parser,
                                                      std::string_view text, std::string_view what);

}  // namespace loadcombine
