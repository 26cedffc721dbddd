// Writing JSON, which simdjson does not do.
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace loadcombine {

// One value, already as text.
// NOLINTBEGIN(google-explicit-constructor): members are written as {"key", value}.
class Json {
 public:
  using Members = std::vector<std::pair<std::string_view, Json>>;
  static Json Object(const Members& members);
  // `text` is JSON already.
  static Json Verbatim(std::string text);
  static Json Null() { return std::optional<std::string>(); }

  // Valid for any bytes: those that are not UTF-8 become U+FFFD.
  Json(std::string_view bytes);
  Json(const std::optional<std::string>& bytes);
  Json(double number);  // null unless it is finite.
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
