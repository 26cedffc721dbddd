// Parses a JSON object with simdjson, and turns its errors into statuses.
#pragma once

#include <simdjson.h>

#include <string_view>

#include "core/status.h"
#include "serialize/io/text.h"

namespace loadcombine {

// The object lives as long as `parser`. `what` names the text in an error.
inline absl::StatusOr<simdjson::dom::object> ParseJsonObject(simdjson::dom::parser& parser,
                                                             std::string_view text,
                                                             std::string_view what) {
  text = WithoutByteOrderMark(text);
  simdjson::dom::object object;
  const simdjson::error_code error = parser.parse(text.data(), text.size()).get(object);
  if (error == simdjson::SUCCESS) return object;
  if (error == simdjson::MEMALLOC) return absl::ResourceExhaustedError("out of memory");
  return Malformed(what, " is not a JSON object in UTF-8, or it is cut short (",
                   simdjson::error_message(error), ")");
}

}  // namespace loadcombine
