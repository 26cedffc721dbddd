#include "text/tokenizer/steps/entities.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <utf8proc.h>

#include <charconv>

#include "core/status.h"
#include "text/trie.h"

namespace loadcombine::text {
namespace {

// "name=hex,hex name=hex ..."
constexpr const char* kEntityTable =
#include "text/tokenizer/steps/entity_table.inc"
    ;

struct Reference {
  std::size_t bytes = 0;  // After the ampersand. 0 if there is no reference.
  std::u32string text;
};

class Entities {
 public:
  Entities() : units_(Index()), trie_(OrThrow(Trie::Over(units_, texts_.size()))) {}

  Reference Longest(std::string_view after_ampersand) const {
    const Trie::Match match = Trie::Longest(trie_.root(), after_ampersand);
    return match.bytes == 0 ? Reference() : Reference{match.bytes, texts_[match.value]};
  }

 private:
  std::vector<std::uint32_t> Index() {
    std::vector<Trie::Key> keys;
    for (const absl::string_view entry : absl::StrSplit(kEntityTable, ' ', absl::SkipEmpty())) {
      const std::size_t equals = entry.find('=');
      keys.push_back({{entry.data(), equals}, static_cast<std::uint32_t>(texts_.size())});
      std::u32string& text = texts_.emplace_back();
      for (const absl::string_view digits : absl::StrSplit(entry.substr(equals + 1), ',')) {
        std::uint32_t point = 0;
        std::from_chars(digits.begin(), digits.end(), point, 16);
        text += static_cast<char32_t>(point);
      }
    }
    return OrThrow(Trie::Build(std::move(keys)));
  }

  std::vector<std::u32string> texts_;
  std::vector<std::uint32_t> units_;
  Trie trie_;
};

Reference NumberAfterHash(std::string_view text) {
  const bool is_hex = text.size() > 1 && (text[1] | 0x20) == 'x';
  const char* digits = text.data() + (is_hex ? 2 : 1);
  std::uint32_t point = ~0U;  // Stays if the number is too large.
  const char* end = std::from_chars(digits, text.end(), point, is_hex ? 16 : 10).ptr;
  if (end == digits) return {};
  const std::size_t bytes = end - text.data() + (end != text.end() && *end == ';' ? 1 : 0);
  if (point == 0 || point > 0x10FFFF || (point >= 0xD800 && point <= 0xDFFF))
    return {bytes, {kReplacementCharacter}};
  const bool is_control =
      point == 0x7F || (point < ' ' && (point < '\t' || point == '\v' || point > '\r'));
  if (is_control || (point >= 0xFDD0 && point <= 0xFDEF) || (point & 0xFFFE) == 0xFFFE)
    return {bytes, {}};
  return {bytes, {point >= 0x80 && point <= 0x9F ? FromWindows1252(point) : point}};
}

Reference AnyReference(std::string_view text) {
  static const auto& entities = *new Entities();
  return text.starts_with('#') ? NumberAfterHash(text) : entities.Longest(text);
}

Reference ClosedReference(std::string_view text) {
  constexpr std::size_t kMaxNameBytes = 24;
  const std::size_t semicolon =
      text.substr(0, kMaxNameBytes + (text.starts_with('#') ? 2 : 1)).find(';');
  if (semicolon == text.npos) return {};
  const std::string name(text.substr(0, semicolon + 1));
  Reference found = AnyReference(name);
  if (found.bytes == 0 && name == absl::AsciiStrToUpper(name)) {
    found = AnyReference(absl::AsciiStrToLower(name));
    for (char32_t& point : found.text) point = utf8proc_toupper(static_cast<int>(point));
    if (name == "SZLIG;") found.text = U"SS";
  }
  return found.bytes == name.size() && (name[0] != '#' || found.text != U";") ? found : Reference();
}

Text DecodeWith(Reference (*read)(std::string_view), Text text, Editors& editors) {
  Editor& editor = editors.Start(text);
  for (std::size_t at = 0; (at = text.bytes.find('&', at)) < text.size(); ++at) {
    const Reference reference = read(text.bytes.substr(at + 1));
    if (reference.bytes == 0) continue;
    editor.Cut(at, at + 1 + reference.bytes);
    for (const char32_t point : reference.text) editor.Put(point, at);
    at += reference.bytes;
  }
  return editor.Finish();
}

}  // namespace

Text DecodeEntities(Text text, Editors& editors) { return DecodeWith(AnyReference, text, editors); }

Text DecodeClosedEntities(Text text, Editors& editors) {
  return DecodeWith(ClosedReference, text, editors);
}

char32_t FromWindows1252(char32_t control) {
  constexpr std::u32string_view kMeant = U"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
  static_assert(kMeant.size() == 32);
  return kMeant[control - 0x80];
}

}  // namespace loadcombine::text
