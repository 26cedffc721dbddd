#include "text/tokenizer/steps/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include "text/characters.h"

namespace loadcombine::text {
namespace {

constexpr std::size_t kMaxPatternBytes = 16 << 10;

std::string Pcre2Message(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

// Oniguruma's \s lacks U+180E. Its \w includes marks and circled letters and, outside a character
// class only, the non-digit numbers of Latin-1.
constexpr std::string_view kSpaceMembers = R"(\t-\r\x85\p{Z})";
constexpr std::string_view kWordMembers =
    R"(\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{24B6}-\x{24E9})"
    R"(\x{1F130}-\x{1F149}\x{1F150}-\x{1F169}\x{1F170}-\x{1F189})";
constexpr std::string_view kLatin1Numbers = R"(\xB2\xB3\xB9\xBC-\xBE)";

// Expands \s, \S, \w, \W, \b or \B outside a character class.
std::string ExpandShorthand(char kind) {
  if (kind == 's' || kind == 'S') return Cat(kind == 's' ? "[" : "[^", kSpaceMembers, "]");
  std::string word = Cat(kind == 'W' ? "[^" : "[", kWordMembers, kLatin1Numbers, "]");
  if (kind == 'b') return Cat("(?(?<=", word, ")(?!", word, ")|(?=", word, "))");
  if (kind == 'B') return Cat("(?(?<=", word, ")(?=", word, ")|(?!", word, "))");
  return word;
}

[[noreturn]] void RejectSyntax(const JsonValue& regex, std::string_view what) {
  regex.RejectUnsupported("uses ", what, ", which is not supported");
}

// Translates the escape that `rest` starts with, and returns its length.
std::size_t TranslateEscape(const JsonValue& regex, std::string_view rest, bool in_class,
                            std::string& to) {
  const char kind = rest[1];
  const auto is_any_of = [kind](std::string_view kinds) { return kinds.find(kind) != kinds.npos; };
  if (is_any_of("hHvVKQ")) RejectSyntax(regex, rest.substr(0, 2));
  if (in_class && kind == 'W') RejectSyntax(regex, "\\W inside a class");

  std::size_t bytes = 2;
  if (!in_class && is_any_of("sSwWbB")) {
    to += ExpandShorthand(kind);
  } else if (is_any_of("sw")) {
    to += kind == 's' ? kSpaceMembers : kWordMembers;
  } else if (kind == 'u' && rest.size() >= 6) {
    to += Cat("\\x{", rest.substr(2, 4), "}");
    bytes = 6;
  } else {
    if (rest.substr(2).starts_with('{') && is_any_of("pPx"))
      bytes = std::min(rest.find('}'), rest.size() - 1) + 1;
    to += rest.substr(0, bytes);
  }
  return bytes;
}

// Patterns are written for Oniguruma. This flattens its nested character classes, and rejects other
// syntax that PCRE2 would read differently.
std::string TranslateToPcre2(const JsonValue& regex) {
  const std::string_view from = regex.String();
  std::string to;
  int depth = 0;
  for (std::size_t i = 0; i < from.size(); ++i) {
    const std::string_view rest = from.substr(i), two = rest.substr(0, 2);
    if (rest[0] == '\\' && rest.size() > 1) {
      i += TranslateEscape(regex, rest, depth > 0, to) - 1;
    } else if (depth > 0 && (two == "&&" || two == "[^" || two == "[:")) {
      RejectSyntax(regex, Cat(two, " inside a class"));
    } else if (depth == 0 && (two == "}+" || two == "{," || rest.starts_with("(?m"))) {
      RejectSyntax(regex, rest[0] == '(' ? "(?m" : two);
    } else if (rest[0] == '[') {
      if (depth++ == 0) to += '[';
    } else if (rest[0] == ']' && depth > 0) {
      if (--depth == 0) to += ']';
    } else {
      to += rest[0];
    }
  }
  return to;
}

// PCRE2 may not know the letters, numbers and marks added after Unicode 14. Returns `text` with
// each replaced by an older one of the same class and UTF-8 length, or "" if it has none.
std::string WithOlderCharacters(std::string_view text, bool has_latest_unicode) {
  const Properties properties;
  std::string older;
  for (std::size_t at = 0; (at = properties.Find(text, at, kAfterUnicode14)) < text.size();) {
    const Character c = CharacterAt(text, at);
    const std::uint32_t bits = properties(c.point);
    const std::u32string_view substitutes =
        (bits & (has_latest_unicode ? kLatestLetter : kLetter)) != 0   ? U"\u05D0\u4E00\U00020000"
        : (bits & (has_latest_unicode ? kLatestNumber : kNumber)) != 0 ? U"\u0660\u0966\U000104A0"
        : (bits & kWordCharacter) != 0                                 ? U"\u0300\u20D0\U0001D167"
                                                                       : U"";
    if (older.empty()) older = text;
    if (!substitutes.empty()) WriteUtf8(substitutes[c.bytes - 2], &older[at]);
    at += c.bytes;
  }
  return older;
}

template <typename T>
std::unique_ptr<T, void (*)(T*)> Owned(T* made, void (*release)(T*)) {
  if (made == nullptr) throw std::bad_alloc();
  return {made, release};
}

}  // namespace

Pattern::Pattern(const JsonValue& description)
    : has_latest_unicode_(description["latest_unicode"].Bool(false)) {
  const JsonValue regex = description["Regex"];
  if (regex.is_null()) {
    literal_ = description["String"].String();
    if (literal_.empty()) description.Reject("is empty");
    return;
  }
  if (regex.String().size() > kMaxPatternBytes) regex.RejectOverLimit("is longer than 16 KiB");
  const std::string translated = TranslateToPcre2(regex);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(
      reinterpret_cast<PCRE2_SPTR>(translated.c_str()), translated.size(),
      PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error, &offset, nullptr);
  if (code == nullptr) regex.Reject("is not a valid regular expression: ", Pcre2Message(error));
  compiled_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // If JIT is unavailable, PCRE2 interprets.
}

void Pattern::ForEachMatch(std::string_view text,
                           absl::FunctionRef<void(std::size_t, std::size_t)> found) const {
  if (compiled_ == nullptr) {
    for (std::size_t at = 0; (at = text.find(literal_, at)) != text.npos; at += literal_.size())
      found(at, at + literal_.size());
    return;
  }

  const std::string older = WithOlderCharacters(text, has_latest_unicode_);
  if (!older.empty()) text = older;
  const auto data = Owned(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const auto context = Owned(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  pcre2_set_match_limit(context.get(), std::min<std::size_t>(100'000 + 16 * text.size(), ~0U));
  const PCRE2_SIZE* match = pcre2_get_ovector_pointer(data.get());
  std::uint32_t options = PCRE2_NO_UTF_CHECK;
  for (std::size_t at = 0; at <= text.size();) {
    const auto* code = static_cast<const pcre2_code*>(compiled_.get());
    const int result = pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                                   options, data.get(), context.get());
    if (result == PCRE2_ERROR_NOMATCH) return;
    if (result == PCRE2_ERROR_JIT_STACKLIMIT && (options & PCRE2_NO_JIT) == 0) {
      options |= PCRE2_NO_JIT;  // The interpreter backtracks on the heap.
      continue;
    }
    if (result < 0)
      ThrowOverLimit("one of the tokenizer's patterns gave up on this text: ",
                     Pcre2Message(result));
    if (match[0] < at || match[0] > match[1]) return;
    found(match[0], match[1]);
    at = match[1];
    // Skip an empty match that is adjacent to the previous match.
    options |= PCRE2_NOTEMPTY_ATSTART;
  }
}

}  // namespace loadcombine::text
