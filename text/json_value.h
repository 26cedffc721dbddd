// Reads a JSON description, and refuses whatever is missing or of another type by its path.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/status.h"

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
  std::vector<JsonValue> Items() const;  // None for null.
  std::vector<std::pair<std::string_view, JsonValue>> Members() const;

  std::string_view String() const;
  bool Bool() const;
  double Number() const;
  // From 0 to 2^31 - 1, as every id, size and count is.
  std::int32_t Count() const;

  std::string_view String(std::string_view absent) const { return is_null() ? absent : String(); }
  bool Bool(bool absent) const { return is_null() ? absent : Bool(); }
  std::int32_t Count(std::int32_t absent) const { return is_null() ? absent : Count(); }

  // The string, which must be one of `choices`, or its position among them.
  using Choices = std::initializer_list<std::string_view>;
  std::string_view Among(Choices choices) const { return choices.begin()[PlaceAmong(choices)]; }
  std::size_t PlaceAmong(Choices choices) const;
  // For an enumeration in the order of `choices`, whose first is the default.
  template <typename Enum>
  Enum As(Choices choices) const {
    return static_cast<Enum>(is_null() ? 0 : PlaceAmong(choices));
  }

  // As JSON again.
  std::string Text() const;

  // Refuses with "model.vocab[3] " and then the words.
  template <typename... Parts>
  [[noreturn]] void Reject(const Parts&... parts) const {
    ThrowInvalid(Path(), " ", parts...);
  }

 private:
  struct Document;
  // simdjson's handle, kept opaque since its header takes seconds to compile.
  struct Element {
    const void* document = nullptr;
    std::size_t index = 0;
  };

  char Type() const;
  JsonValue Child(Element element) const;
  std::string Path() const;

  std::shared_ptr<const Document> document_;
  Element element_;
  // Of a missing member: `element_` is then the nearest value above it that exists.
  std::string missing_path_;
};

}  // namespace loadcombine
