// Reads a JSON description. A missing or mistyped value throws an error that gives its path.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/errors.h"

namespace loadcombine {

// A missing member reads as null. Strings live as long as any value from the same text.
class JsonValue {
 public:
  JsonValue() = default;

  // `text` must hold an object. `what` names it in an error.
  static JsonValue Parse(std::string_view text, std::string_view what);

  bool is_null() const { return Type() == 'n'; }
  bool is_bool() const { return Type() == 't'; }
  bool is_string() const { return Type() == '"'; }
  bool is_list() const { return Type() == '['; }
  bool is_object() const { return Type() == '{'; }

  JsonValue operator[](std::string_view key) const;
  std::vector<JsonValue> Items() const;  // Empty for null.
  std::vector<std::pair<std::string_view, JsonValue>> Members() const;

  std::string_view String() const;
  bool Bool() const;
  double Number() const;
  // An integer from 0 to 2^31 - 1: an id, a size or a count.
  std::int32_t Count() const;

  std::string_view String(std::string_view fallback) const {
    return is_null() ? fallback : String();
  }
  bool Bool(bool fallback) const { return is_null() ? fallback : Bool(); }
  std::int32_t Count(std::int32_t fallback) const { return is_null() ? fallback : Count(); }

  // The string, or its index in `choices`. Any other string is unsupported.
  using Choices = std::initializer_list<std::string_view>;
  std::string_view OneOf(Choices choices) const { return choices.begin()[IndexIn(choices)]; }
  std::size_t IndexIn(Choices choices) const;
  // For an enum whose values are in the order of `choices`. Null gives the first.
  template <typename Enum>
  Enum As(Choices choices) const {
    return static_cast<Enum>(is_null() ? 0 : IndexIn(choices));
  }

  // The value as minified JSON.
  std::string Text() const;

  // These throw the value's path, such as "model.vocab[3]", followed by `parts`.
  [[noreturn]] void Reject(const auto&... parts) const { ThrowMalformed(Path(), " ", parts...); }
  [[noreturn]] void RejectUnsupported(const auto&... parts) const {
    ThrowUnsupported(Path(), " ", parts...);
  }
  [[noreturn]] void RejectOverLimit(const auto&... parts) const {
    ThrowOverLimit(Path(), " ", parts...);
  }

 private:
  // Only json_value.cc sees simdjson's types, because its header takes seconds to compile.
  struct Siblings;

  JsonValue(std::shared_ptr<const Siblings> siblings, std::size_t index)
      : siblings_(std::move(siblings)), index_(index) {}

  auto element() const;
  char Type() const;
  std::string Path() const;

  std::shared_ptr<const Siblings> siblings_;
  std::size_t index_ = 0;
};

}  // namespace loadcombine
