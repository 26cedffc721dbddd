// UTF-16, the locale, and shell wildcards.
#include <algorithm>
#include <clocale>
#include <cwctype>
#include <memory>
#include <optional>
#include <string>

#include "core/platform/platform.h"
#include "core/platform/windows/back_end.h"

namespace loadcombine {
namespace {

std::u32string CodePointsIn(std::string_view utf8) {
  std::u32string points;
  for (const wchar_t unit : Utf16From(utf8)) {
    if (IS_LOW_SURROGATE(unit)) {
      points.back() = 0x10000 + ((points.back() - 0xD800) << 10) + (unit - 0xDC00);
    } else {
      points.push_back(unit);
    }
  }
  return points;
}

// Matches `c` against the set at the front of `pattern`, such as [a-z] or [![:digit:]], and takes
// the set off. Nothing if it has no closing bracket, which makes its "[" an ordinary character.
std::optional<bool> MatchesSet(std::u32string_view& pattern, char32_t c) {
  std::u32string_view rest = pattern.substr(1);
  const bool is_negated = rest.starts_with('!') || rest.starts_with('^');
  if (is_negated) rest.remove_prefix(1);

  bool is_member = false;
  for (bool is_first = true; !rest.empty(); is_first = false) {
    if (rest[0] == ']' && !is_first) {
      pattern = rest.substr(1);
      return is_member != is_negated;
    }
    if (const std::size_t end = rest.starts_with(U"[:") ? rest.find(U":]", 2) : rest.npos;
        end != rest.npos) {
      const std::string name(rest.begin() + 2, rest.begin() + end);
      is_member |= c <= WCHAR_MAX && std::iswctype(c, std::wctype(name.c_str())) != 0;
      rest.remove_prefix(end + 2);
    } else if (rest.size() > 2 && rest[1] == '-' && rest[2] != ']') {
      is_member |= rest[0] <= c && c <= rest[2];
      rest.remove_prefix(3);
    } else {
      is_member |= rest[0] == c;
      rest.remove_prefix(1);
    }
  }
  return std::nullopt;
}

// Matches `c` against the first element of `pattern`, which is not a star, and takes that off.
bool MatchesElement(std::u32string_view& pattern, char32_t c) {
  const char32_t first = pattern[0];
  if (first == '[') {
    if (const std::optional<bool> matches = MatchesSet(pattern, c)) return *matches;
  }
  pattern.remove_prefix(1);
  return first == '?' || first == c;
}

struct SavedLocale {
  std::string name;
  int threading;
};

}  // namespace

std::wstring Utf16From(std::string_view utf8) {
  const int size = static_cast<int>(utf8.size());
  std::wstring utf16(utf8.size(), L'\0');
  utf16.resize(MultiByteToWideChar(CP_UTF8, 0, utf8.data(), size, utf16.data(), size));
  return utf16;
}

std::string Utf8From(std::wstring_view utf16) {
  const int size = static_cast<int>(utf16.size());
  std::string utf8(3 * utf16.size(), '\0');
  utf8.resize(
      WideCharToMultiByte(CP_UTF8, 0, utf16.data(), size, utf8.data(), 3 * size, nullptr, nullptr));
  return utf8;
}

// After a mismatch only the latest star takes one more character, so the time is at most the
// product of the two lengths.
bool MatchesGlob(const std::string& pattern, const std::string& text) {
  const std::u32string elements = CodePointsIn(pattern);
  const std::u32string characters = CodePointsIn(text);
  std::u32string_view rest = elements;
  std::optional<std::u32string_view> after_star;
  std::size_t star_end = 0;

  for (std::size_t at = 0; at < characters.size();) {
    if (rest.starts_with('*')) {
      rest.remove_prefix(1);
      after_star = rest;
      star_end = at;
    } else if (!rest.empty() && MatchesElement(rest, characters[at])) {
      ++at;
    } else if (after_star) {
      rest = *after_star;
      at = ++star_end;
    } else {
      return false;
    }
  }
  return rest.find_first_not_of('*') == rest.npos;
}

Utf8LocaleScope::Utf8LocaleScope() {
  auto saved = std::make_unique<SavedLocale>(SavedLocale{std::setlocale(LC_CTYPE, nullptr)});
  saved->threading = _configthreadlocale(_ENABLE_PER_THREAD_LOCALE);
  std::setlocale(LC_CTYPE, ".UTF8");
  previous_ = saved.release();
}

Utf8LocaleScope::~Utf8LocaleScope() {
  const std::unique_ptr<SavedLocale> saved(static_cast<SavedLocale*>(previous_));
  std::setlocale(LC_CTYPE, saved->name.c_str());
  _configthreadlocale(saved->threading);
}

}  // namespace loadcombine
