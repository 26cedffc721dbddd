#include "convert/json/json.h"

#include <absl/strings/str_format.h>

#include <cmath>

#include "loadcombine/vocab/unicode.h"

namespace loadcombine {

Json Json::Object(const Members& members) {
  Json object;
  object.text_ += '{';
  for (const auto& [key, value] : members) {
    object.text_ += (object.text_.size() > 1 ? ", " : "") + Json(key).text_ + ": " + value.text_;
  }
  object.text_ += "}";
  return object;
}

Json Json::Verbatim(std::string text) {
  Json value;
  value.text_ = std::move(text);
  return value;
}

// All but printable ASCII is escaped, so that the text is as safe on a terminal as in a parser.
Json::Json(std::string_view bytes) : text_("\"") {
  const auto escape = [this](unsigned unit) { absl::StrAppendFormat(&text_, "\\u%04x", unit); };
  for (const wchar_t wide : ToWide(bytes)) {
    const auto c = static_cast<unsigned>(wide);
    if (c == '"' || c == '\\') {
      text_ += {'\\', static_cast<char>(c)};
    } else if (c >= ' ' && c <= '~') {
      text_ += static_cast<char>(c);
    } else if (c >= 0x10000) {
      escape(0xD800 + ((c - 0x10000) >> 10));
      escape(0xDC00 + (c & 0x3FF));
    } else {
      escape(c >= 0xD800 && c <= 0xDFFF ? 0xFFFD : c);
    }
  }
  text_ += '"';
}

Json::Json(const std::optional<std::string>& bytes)
    : text_(bytes ? Json(std::string_view(*bytes)).text_ : "null") {}

Json::Json(double number)
    : text_(std::isfinite(number) ? absl::StrFormat("%.6g", number) : "null") {}

}  // namespace loadcombine
