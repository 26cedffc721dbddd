// The values that Json's constructors do not take.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "convert/json/json.h"

namespace loadcombine::cli {

inline Json JsonOfStrings(const std::vector<std::string>& texts) {
  return std::vector<std::string_view>(texts.begin(), texts.end());
}

template <typename Number>
Json JsonOrNull(const std::optional<Number>& number) {
  return number ? Json(*number) : Json::Null();
}

}  // namespace loadcombine::cli
