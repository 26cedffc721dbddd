#include "text/tagger/shapes.h"

#include "text/characters.h"

namespace loadcombine::tagging {
namespace {

constexpr auto kCaseNames =
    std::to_array<std::string_view>({"X", "x", "XX", "xx", "Xx", "Xx-Xx", "OTHER"});
enum Casing : std::uint8_t {
  kOneUpper,
  kOneLower,
  kAllUpper,
  kAllLower,
  kTitle,
  kTwoTitles,
  kMixed
};

// Whether `text` has cased letters, and all of them are in `letter_case`.
bool IsAllIn(Property letter_case, std::string_view text) {
  const Properties properties;
  bool has_any = false;
  for (std::size_t at = 0; at < text.size();) {
    const Character c = CharacterAt(text, at);
    const std::uint32_t bits = properties(c.point);
    if ((bits & kCased) != 0 && (bits & letter_case) == 0) return false;
    has_any = has_any || (bits & kCased) != 0;
    at += c.bytes;
  }
  return has_any;
}

bool IsTitle(std::string_view word) {
  const std::size_t first = word.empty() ? 0 : CharacterAt(word, 0).bytes;
  return IsAllIn(kUppercase, word.substr(0, first)) && IsAllIn(kLowercase, word.substr(first));
}

Casing CasingOf(std::string_view word) {
  const bool is_upper = IsAllIn(kUppercase, word);
  if (CharacterAt(word, 0).bytes == word.size()) return is_upper ? kOneUpper : kOneLower;
  if (is_upper) return kAllUpper;
  if (IsAllIn(kLowercase, word)) return kAllLower;
  if (IsTitle(word)) return kTitle;
  const std::size_t hyphen = word.find('-');
  return hyphen != word.npos && IsTitle(word.substr(0, hyphen)) && IsTitle(word.substr(hyphen + 1))
             ? kTwoTitles
             : kMixed;
}

bool StartsWithNumber(std::string_view word) {
  if (word.starts_with('+') || word.starts_with('-')) word.remove_prefix(1);
  return !word.empty() && (Properties()(CharacterAt(word, 0).point) & kDecimalDigit) != 0;
}

}  // namespace

Shapes::Shapes(Lexicon names)
    : names_(std::move(names)),
      russian_(CaseIdsOf("RU")),
      latin_(CaseIdsOf("EN")),
      number_(RequiredId("NUM")),
      punctuation_(RequiredId("PUNCT_OTHER")),
      other_(RequiredId("OTHER")) {}

std::int32_t Shapes::RequiredId(const std::string& name) const {
  const std::optional<std::int32_t> id = names_.IdOf(name);
  if (!id) ThrowMalformed("the vocabulary of shapes has no ", name);
  return *id;
}

Shapes::CaseIds Shapes::CaseIdsOf(std::string_view alphabet) const {
  CaseIds ids{};
  for (std::size_t i = 0; i < ids.size(); ++i)
    ids[i] = RequiredId(Cat(alphabet, "_", kCaseNames[i]));
  return ids;
}

std::int32_t Shapes::IdOf(std::string_view word) const {
  const Character first = CharacterAt(word, 0);
  if (IsRussian(first.point)) return russian_[CasingOf(word)];
  if (IsLatin(first.point)) return latin_[CasingOf(word)];
  if (StartsWithNumber(word)) return number_;
  const std::optional<std::int32_t> mark = names_.IdOf(Cat("PUNCT_", word.substr(0, first.bytes)));
  if (!mark) return other_;
  return first.bytes == word.size() ? *mark : punctuation_;
}

}  // namespace loadcombine::tagging
