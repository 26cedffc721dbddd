// Writes JSON. nlohmann-json encodes the strings and the floating-point numbers.
//
// Arrays and objects are joined here, because the library's own do not suit: an object that keeps
// its key order takes quadratic time to fill, and destroying either allocates inside a noexcept
// function, which terminates the process when memory is short.
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace loadcombine {

// One value, held as its ASCII text. Keys keep their order.
// NOLINTBEGIN(google-explicit-constructor): members are written as {"key", value}.
class Json {
 public:
  using Members = std::vector<std::pair<std::string_view, Json>>;
  static Json Object(const Members& members);
  // `text` must be valid JSON.
  static Json Verbatim(std::string text);
  static Json Null() { return std::optional<std::string>(); }

  // Takes any bytes. Invalid UTF-8 becomes U+FFFD.
  Json(std::string_view bytes);
  Json(const std::optional<std::string>& bytes);
  Json(double number);  // Reads back exactly. NaN and the infinities become null.
  Json(std::integral auto number) : text_(std::to_string(number)) {}
  static Json Bool(bool value) { return Verbatim(value ? "true" : "false"); }

  template <typename List, typename Item = typename List::value_type>
  requires(!std::is_same_v<Item, char> && requires(const List& list) { list.begin(); })
      Json(const List& items)
      : text_("[") {
    for (const Item& item : items) text_ += (text_.size() > 1 ? ", " : "") + Json(item).text_;
    text_ += "]";
  }

  const std::string& text() const { return text_; }

 private:
  Json() = default;

  std::string text_;
};
// NOLINTEND(google-explicit-constructor)

}  // namespace loadcombine
