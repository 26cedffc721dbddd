#include "text/json_value.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <optional>

#include "convert/json/json_reader.h"
#include "loadcombine/vocab/unicode.h"
#include "text/text_input.h"

namespace loadcombine {

// The values that one call took from `parent`. They share this, so a vocabulary's 250,000 entries
// cost one allocation. The links give a path when an error needs one, and keep the parser alive.
struct JsonValue::Siblings {
  JsonValue parent;
  absl::InlinedVector<simdjson::dom::element, 2> elements;  // Empty for a missing member.
  std::optional<std::string> key;                           // Set by operator[].
};

auto JsonValue::element() const { return siblings_->elements[index_]; }

JsonValue JsonValue::Parse(std::string_view text, std::string_view what) {
  CheckNotAFailedDownload(text);
  const auto owner = std::make_shared<std::pair<simdjson::dom::parser, Siblings>>();
  auto& [parser, root] = *owner;
  OrThrow(ParseJsonObject(parser, text, what));
  root.elements.push_back(parser.doc.root());
  return {std::shared_ptr<const Siblings>(owner, &root), 0};
}

char JsonValue::Type() const {
  return siblings_ && !siblings_->elements.empty() ? static_cast<char>(element().type()) : 'n';
}

std::string JsonValue::Path() const {
  std::string path;
  for (const JsonValue* at = this; at->siblings_; at = &at->siblings_->parent) {
    const auto& [parent, elements, key] = *at->siblings_;
    if (key) {
      path = Cat(".", Printable(*key), path);
    } else if (parent.is_object()) {
      path = Cat(".", Printable(parent.Members()[at->index_].first), path);
    } else if (parent.is_list()) {
      path = Cat("[", at->index_, "]", path);
    }
  }
  return path.empty() ? "the object" : path.substr(1);
}

JsonValue JsonValue::operator[](std::string_view key) const {
  if (!is_null() && !is_object()) Reject("should be an object");
  const auto member = std::make_shared<Siblings>(Siblings{*this, {}, std::string(key)});
  simdjson::dom::element found;
  if (is_object() && element()[key].get(found) == simdjson::SUCCESS)
    member->elements.push_back(found);
  return {member, 0};
}

std::vector<JsonValue> JsonValue::Items() const {
  if (is_null()) return {};
  if (!is_list()) Reject("should be a list");
  const simdjson::dom::array list(element());
  const auto children = std::make_shared<Siblings>(Siblings{*this});
  std::vector<JsonValue> items;
  items.reserve(list.size());
  children->elements.reserve(list.size());
  for (const simdjson::dom::element item : list) {
    children->elements.push_back(item);
    items.push_back({children, items.size()});
  }
  return items;
}

std::vector<std::pair<std::string_view, JsonValue>> JsonValue::Members() const {
  if (is_null()) return {};
  if (!is_object()) Reject("should be an object");
  const simdjson::dom::object object(element());
  const auto children = std::make_shared<Siblings>(Siblings{*this});
  std::vector<std::pair<std::string_view, JsonValue>> members;
  members.reserve(object.size());
  children->elements.reserve(object.size());
  for (const auto [key, value] : object) {
    children->elements.push_back(value);
    members.emplace_back(key, JsonValue(children, members.size()));
  }
  return members;
}

std::string_view JsonValue::String() const {
  if (!is_string()) Reject(is_null() ? "is missing" : "should be a string");
  return element().get_string().value_unsafe();
}

bool JsonValue::Bool() const {
  if (!is_bool()) Reject(is_null() ? "is missing" : "should be true or false");
  return element().get_bool().value_unsafe();
}

double JsonValue::Number() const {
  double number = 0;
  if (is_null()) Reject("is missing");
  if (element().get(number) != simdjson::SUCCESS) Reject("should be a number");
  return number;
}

std::int32_t JsonValue::Count() const {
  std::int64_t number = 0;
  if (is_null()) Reject("is missing");
  if (element().get(number) != simdjson::SUCCESS || number < 0 ||
      !std::in_range<std::int32_t>(number))
    Reject("should be a whole number from 0 to 2147483647");
  return static_cast<std::int32_t>(number);
}

std::size_t JsonValue::IndexIn(Choices choices) const {
  const auto* found = std::ranges::find(choices, String());
  if (found != choices.end()) return found - choices.begin();
  std::string known;
  for (const std::string_view choice : choices) known += Cat(known.empty() ? "" : ", ", choice);
  RejectUnsupported("is \"", Printable(String()), "\", which is not supported; these are: ", known);
}

std::string JsonValue::Text() const { return is_null() ? "null" : simdjson::minify(element()); }

}  // namespace loadcombine
