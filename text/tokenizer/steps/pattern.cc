#include "text/tokenizer/steps/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include "text/characters.h"
#include "text/tokenizer/steps/oniguruma.h"

namespace loadcombine::text {
namespace {

constexpr std::size_t kMaxPatternBytes = 16 << 10;

std::string Pcre2Message(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

// PCRE2 may not know the letters, numbers and marks added after Unicode 14. Returns `text` with
// each replaced by an older one of the same class and UTF-8 length, or "" if it has none.
std::string WithOlderCharacters(std::string_view text, bool has_latest_unicode) {
  const Properties properties;
  std::string older;
  for (std::size_t at = 0; (at = properties.Find(text, at, kAfterUnicode14)) < text.size();) {
    const Character c = CharacterAt(text, at);
    const std::uint32_t bits = properties(c.point);
    const bool is_han = c.point >= 0x20000;  // Planes 2 and 3 hold no other letters.
    const std::u32string_view letters =
        is_han ? U"\u05D0\u4E00\U00020000" : U"\u05D0\uA000\U00010000";
    const std::u32string_view substitutes =
        (bits & (has_latest_unicode ? kLatestLetter : kLetter)) != 0   ? letters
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
  if (code == nullptr && error == PCRE2_ERROR_HEAP_FAILED) throw std::bad_alloc();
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
