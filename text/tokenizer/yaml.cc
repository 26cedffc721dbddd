#include "text/tokenizer/yaml.h"

#include <yaml-cpp/emitter.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <sstream>

#include "loadcombine/vocab/unicode.h"
#include "serialize/io/text.h"
#include "text/errors.h"
#include "text/text_input.h"
#include "vocab/utf8.h"

namespace loadcombine::text {
namespace {

class TreeBuilder final : public YAML::EventHandler {
 public:
  using Mark = YAML::Mark;
  using Style = YAML::EmitterStyle::value;

  explicit TreeBuilder(std::string_view source) : source_(source) {}

  YamlNode Take() && { return top_.items.empty() ? YamlNode() : std::move(top_.items[0]); }

  void OnDocumentStart(const Mark& mark) override {
    if (!top_.items.empty())
      ThrowMalformed("line ", mark.line + 1, ": expected the end of the document");
  }
  void OnDocumentEnd() override {}
  void OnNull(const Mark& mark, YAML::anchor_t) override { Add(YamlNode::Kind::kNull, mark); }
  void OnAlias(const Mark& mark, YAML::anchor_t) override {
    ThrowUnsupported("line ", mark.line + 1,
                     ": aliases are not supported; a text with * needs quotes");
  }
  void OnScalar(const Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    const bool is_plain = tag == "?";
    if (anchor != YAML::NullAnchor || (!is_plain && TextAt(mark).starts_with('!')))
      ThrowMalformed("line ", mark.line + 1, ": a text that starts with ! or & needs quotes");
    if (is_plain && !TextAt(mark).starts_with(value))
      ThrowMalformed("line ", mark.line + 1,
                     ": this text runs on into the next line, which may be indented too far");

    YamlNode& scalar = Add(YamlNode::Kind::kScalar, mark);
    scalar.text = value;
    YamlNode& parent = *open_.back();
    parent.is_word_in_brackets = is_plain && parent.kind == YamlNode::Kind::kList && mark.pos > 0 &&
                                 source_.substr(mark.pos - 1).starts_with(Cat("[", value, "]"));
  }
  void OnSequenceStart(const Mark& mark, const std::string&, YAML::anchor_t, Style) override {
    Open(YamlNode::Kind::kList, mark);
  }
  void OnMapStart(const Mark& mark, const std::string&, YAML::anchor_t, Style) override {
    Open(YamlNode::Kind::kMap, mark);
  }
  void OnSequenceEnd() override { open_.pop_back(); }
  void OnMapEnd() override { open_.pop_back(); }

 private:
  std::string_view TextAt(const Mark& mark) const {
    return source_.substr(std::min<std::size_t>(mark.pos, source_.size()));
  }
  YamlNode& Add(YamlNode::Kind kind, const Mark& mark) {
    return open_.back()->items.emplace_back(YamlNode{kind, mark.line + 1});
  }
  YamlNode& Open(YamlNode::Kind kind, const Mark& mark) {
    constexpr std::size_t kMaxLevels = 8;
    if (open_.size() > kMaxLevels)
      ThrowOverLimit("line ", mark.line + 1, ": this is nested too deeply");
    return *open_.emplace_back(&Add(kind, mark));
  }

  std::string_view source_;
  YamlNode top_;
  std::vector<YamlNode*> open_ = {&top_};
};

}  // namespace

YamlNode YamlNode::Parse(std::string_view yaml) {
  std::string text(WithoutByteOrderMark(yaml));
  CheckNotAFailedDownload(text);
  if (text.find('\n') == text.npos) std::ranges::replace(text, '\r', '\n');
  if (const std::size_t bad = std::min(FindInvalidUtf8(text).value_or(text.npos), text.find('\0'));
      bad != text.npos) {
    ThrowMalformed("line ", std::count(&text[0], &text[bad], '\n') + 1,
                   " is not UTF-8 text; save the file as UTF-8");
  }

  std::istringstream stream(text + "\n");
  TreeBuilder builder(text);
  try {
    for (YAML::Parser parser(stream); parser.HandleNextDocument(builder);) {
    }
  } catch (const YAML::Exception& error) {
    ThrowMalformed("line ", error.mark.line + 1, " is not YAML: ", Printable(error.msg));
  }
  return std::move(builder).Take();
}

std::vector<std::string> YamlNode::Strings() const {
  if (kind != Kind::kList && kind != Kind::kNull)
    ThrowMalformed("line ", line, ": expected a list, with \"- \" before each token");
  if (is_word_in_brackets)
    ThrowMalformed(
        "line ", line,
        ": this may be a list or one token in brackets; put the token in quotes, inside a list");
  std::vector<std::string> strings;
  for (const YamlNode& item : items) {
    if (item.kind == Kind::kScalar) {
      strings.push_back(item.text);
    } else if (item.is_word_in_brackets) {
      strings.push_back(Cat("[", item.items[0].text, "]"));
    } else {
      ThrowMalformed("line ", item.line,
                     ": YAML does not read this item as text; put it in quotes");
    }
  }
  return strings;
}

std::string YamlScalar(const std::string& text) {
  YAML::Emitter emitter;
  emitter << text;
  return emitter.c_str();
}

}  // namespace loadcombine::text
