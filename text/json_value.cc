#include "text/json_value.h"

#include <bit>
#include <optional>

#include "convert/json/json_reader.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/diagnosis.h"

namespace loadcombine {
namespace {

using DomElement = simdjson::dom::element;

template <typename Element>
DomElement Dom(Element element) {
  return std::bit_cast<DomElement>(element);
}

// Values lie in the order of the text, so `wanted` is under the last child that is not after it.
template <typename Element>
std::string PathFrom(DomElement from, Element wanted) {
  const auto index_of = [](DomElement each) { return std::bit_cast<Element>(each).index; };
  std::string path;
  while (index_of(from) != wanted.index) {
    const DomElement parent = from;
    std::string step;
    if (simdjson::dom::object object; parent.get(object) == simdjson::SUCCESS) {
      for (const auto [key, value] : object) {
        if (index_of(value) > wanted.index) break;
        from = value;
        step = Cat(".", Printable(key));
      }
    } else {
      std::size_t position = 0;
      for (const DomElement item : simdjson::dom::array(parent)) {
        if (index_of(item) > wanted.index) break;
        from = item;
        step = Cat("[", position++, "]");
      }
    }
    path += step;
  }
  return path;
}

}  // namespace

struct JsonValue::Document {
  simdjson::dom::parser parser;
};

JsonValue JsonValue::Parse(std::string_view text, std::string_view what) {
  if (const auto diagnosis = DiagnoseStandIn(text.substr(0, kHeadBytes))) ThrowInvalid(*diagnosis);
  const auto document = std::make_shared<Document>();
  OrThrow(ParseJsonObject(document->parser, text, what));
  JsonValue root;
  root.document_ = document;
  root.element_ = std::bit_cast<Element>(document->parser.doc.root());
  return root;
}

char JsonValue::Type() const {
  if (document_ == nullptr || !missing_path_.empty()) return 'n';
  return static_cast<char>(Dom(element_).type());
}

JsonValue JsonValue::Child(Element element) const {
  JsonValue child;
  child.document_ = document_;
  child.element_ = element;
  return child;
}

std::string JsonValue::Path() const {
  const std::string path =
      (document_ ? PathFrom(document_->parser.doc.root(), element_) : "") + missing_path_;
  return path.empty() ? "the object" : path.substr(1);
}

JsonValue JsonValue::operator[](std::string_view key) const {
  if (!is_null() && !is_object()) Reject("should be an object");
  if (DomElement found; is_object() && Dom(element_)[key].get(found) == simdjson::SUCCESS)
    return Child(std::bit_cast<Element>(found));
  JsonValue missing = *this;
  missing.missing_path_ += Cat(".", Printable(key));
  return missing;
}

std::vector<JsonValue> JsonValue::Items() const {
  if (is_null()) return {};
  if (!is_list()) Reject("should be a list");
  const simdjson::dom::array list(Dom(element_));
  std::vector<JsonValue> items;
  items.reserve(list.size());
  for (const DomElement item : list) items.push_back(Child(std::bit_cast<Element>(item)));
  return items;
}

std::vector<std::pair<std::string_view, JsonValue>> JsonValue::Members() const {
  if (is_null()) return {};
  if (!is_object()) Reject("should be an object");
  const simdjson::dom::object object(Dom(element_));
  std::vector<std::pair<std::string_view, JsonValue>> members;
  members.reserve(object.size());
  for (const auto [key, value] : object)
    members.emplace_back(key, Child(std::bit_cast<Element>(value)));
  return members;
}

std::string_view JsonValue::String() const {
  if (!is_string()) Reject(is_null() ? "is missing" : "should be a string");
  return Dom(element_).get_string().value_unsafe();
}

bool JsonValue::Bool() const {
  if (!is_bool()) Reject(is_null() ? "is missing" : "should be true or false");
  return Dom(element_).get_bool().value_unsafe();
}

double JsonValue::Number() const {
  double number = 0;
  if (is_null()) Reject("is missing");
  if (Dom(element_).get(number) != simdjson::SUCCESS) Reject("should be a number");
  return number;
}

std::int32_t JsonValue::Count() const {
  std::int64_t number = 0;
  if (is_null()) Reject("is missing");
  if (Dom(element_).get(number) != simdjson::SUCCESS || number < 0 ||
      !std::in_range<std::int32_t>(number))
    Reject("should be a whole number from 0 to 2147483647");
  return static_cast<std::int32_t>(number);
}

std::size_t JsonValue::PlaceAmong(Choices choices) const {
  const auto* found = std::ranges::find(choices, String());
  if (found != choices.end()) return found - choices.begin();
  std::string known;
  for (const std::string_view choice : choices) known += Cat(known.empty() ? "" : ", ", choice);
  Reject("is \"", Printable(String()), "\", which is not supported; these are: ", known);
}

std::string JsonValue::Text() const { return is_null() ? "null" : simdjson::minify(Dom(element_)); }

}  // namespace loadcombine
