#include "convert/json/json.h"

#include <nlohmann/json.hpp>

namespace loadcombine {
namespace {

// ASCII only, so that the text is as safe on a terminal as in a parser.
std::string DumpScalar(const nlohmann::json& scalar) {
  return scalar.dump(/*indent=*/-1, ' ', /*ensure_ascii=*/true,
                     nlohmann::json::error_handler_t::replace);
}

}  // namespace

Json Json::Object(const Members& members) {
  std::string text = "{";
  for (const auto& [key, value] : members) {
    if (text.size() > 1) text += ", ";
    text.append(Json(key).text_).append(": ").append(value.text_);
  }
  text += '}';
  return Verbatim(std::move(text));
}

Json Json::Verbatim(std::string text) {
  Json value;
  value.text_ = std::move(text);
  return value;
}

Json::Json(std::string_view bytes) : text_(DumpScalar(bytes)) {}

Json::Json(const std::optional<std::string>& bytes) : text_(bytes ? DumpScalar(*bytes) : "null") {}

Json::Json(double number) : text_(DumpScalar(number)) {}

}  // namespace loadcombine
