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

// Oniguruma's \s lacks U+180E. Its \w has marks and circled letters, and of the numbers that are no
// digits only those of Latin-1, and only outside a class.
constexpr std::string_view kSpaceMembers = R"(\t-\r\x85\p{Z})";
constexpr std::string_view kWordMembers =
    R"(\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{24B6}-\x{24E9})"
    R"(\x{1F130}-\x{1F149}\x{1F150}-\x{1F169}\x{1F170}-\x{1F189})";
constexpr std::string_view kLatin1Numbers = R"(\xB2\xB3\xB9\xBC-\xBE)";

// What \s, \S, \w, \W, \b or \B is outside a class.
std::string SpelledOut(char kind) {
  if (kind == 's' || kind == 'S') return Cat(kind == 's' ? "[" : "[^", kSpaceMembers, "]");
  std::string word = Cat(kind == 'W' ? "[^" : "[", kWordMembers, kLatin1Numbers, "]");
  if (kind == 'b') return Cat("(?(?<=", word, ")(?!", word, ")|(?=", word, "))");
  if (kind == 'B') return Cat("(?(?<=", word, ")(?=", word, ")|(?!", word, "))");
  return word;
}

// Patterns are written for Oniguruma, whose classes also nest. What else would mean another thing
// to PCRE2 is refused.
std::string ForPcre2(const JsonValue& regex) {
  const std::string_view from = regex.String();
  const auto refuse = [&](std::string_view what) {
    regex.Reject("uses ", what, ", which is not supported");
  };
  std::string to;
  int depth = 0;
  for (std::size_t i = 0; i < from.size(); ++i) {
    const std::string_view rest = from.substr(i);
    if (rest[0] == '\\' && rest.size() > 1) {
      const char kind = from[++i];
      const auto is_any_of = [kind](std::string_view kinds) {
        return kinds.find(kind) != kinds.npos;
      };
      if (is_any_of("hHvVKQ")) refuse(rest.substr(0, 2));
      if (depth > 0 && kind == 'W') refuse("\\W inside a class");
      if (depth == 0 && is_any_of("sSwWbB")) {
        to += SpelledOut(kind);
      } else if (is_any_of("sw")) {
        to += kind == 's' ? kSpaceMembers : kWordMembers;
      } else if (kind == 'u' && rest.size() >= 6) {
        to += Cat("\\x{", rest.substr(2, 4), "}");
        i += 4;
      } else {
        const bool has_braces = rest.substr(2).starts_with('{') && is_any_of("pPx");
        const std::size_t bytes = has_braces ? std::min(rest.find('}'), rest.size() - 1) + 1 : 2;
        to += rest.substr(0, bytes);
        i += bytes - 2;
      }
    } else if (depth > 0 &&
               (rest.starts_with("&&") || rest.starts_with("[^") || rest.starts_with("[:"))) {
      refuse(Cat(rest.substr(0, 2), " inside a class"));
    } else if (depth == 0 &&
               (rest.starts_with("}+") || rest.starts_with("{,") || rest.starts_with("(?m"))) {
      refuse(rest.substr(0, rest[0] == '(' ? 3 : 2));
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

// PCRE2 may not know letters, numbers and marks from after Unicode 14. So it is given the text with
// an older one of the same class and length for each. Empty if there is none.
std::string WithOlderCharacters(std::string_view text, bool has_latest_unicode) {
  const Properties properties;
  std::string older;
  for (std::size_t at = 0; (at = properties.Find(text, at, kAfterUnicode14)) < text.size();) {
    const Character c = CharacterAt(text, at);
    const std::uint32_t bits = properties(c.point);
    const std::u32string_view stand_ins =
        (bits & (has_latest_unicode ? kLatestLetter : kLetter)) != 0   ? U"\u05D0\u4E00\U00020000"
        : (bits & (has_latest_unicode ? kLatestNumber : kNumber)) != 0 ? U"\u0660\u0966\U000104A0"
        : (bits & kWordCharacter) != 0                                 ? U"\u0300\u20D0\U0001D167"
                                                                       : U"";
    if (older.empty()) older = text;
    if (!stand_ins.empty()) WriteUtf8(stand_ins[c.bytes - 2], &older[at]);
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
  if (regex.String().size() > kMaxPatternBytes) regex.Reject("is longer than 16 KiB");
  const std::string translated = ForPcre2(regex);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(
      reinterpret_cast<PCRE2_SPTR>(translated.c_str()), translated.size(),
      PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error, &offset, nullptr);
  if (code == nullptr) regex.Reject("is no regular expression: ", Pcre2Message(error));
  compiled_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // Where that is forbidden, it is interpreted.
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
      ThrowInvalid("one of the tokenizer's patterns gave up on this text: ", Pcre2Message(result));
    if (match[0] < at || match[0] > match[1]) return;
    found(match[0], match[1]);
    at = match[1];
    // An empty match that touches the one before does not count.
    options |= PCRE2_NOTEMPTY_ATSTART;
  }
}

}  // namespace loadcombine::text
