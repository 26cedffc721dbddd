#include "text/tokenizer/steps/oniguruma.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <new>
#include <vector>

namespace loadcombine::text {
namespace {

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

// Since 10.40, PCRE2 reads \p{Han} as Script_Extensions, which takes in shared punctuation such as
// U+3001. Its \p{sc:Han} is Oniguruma's Script, and compiles only for a script and in those
// versions.
std::string TranslateProperty(std::string_view escape) {
  const std::size_t name = escape.substr(3).starts_with('^') ? 4 : 3;
  const std::string script = Cat(escape.substr(0, name), "sc:", escape.substr(name));
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(script.c_str()), script.size(),
                                   PCRE2_UTF, &error, &offset, nullptr);
  if (code == nullptr && error == PCRE2_ERROR_HEAP_FAILED) throw std::bad_alloc();
  const bool is_script = code != nullptr;
  pcre2_code_free(code);
  return is_script ? script : std::string(escape);
}

// The union of `members`, as they stand between brackets, and of `matchers`, each of which is an
// expression that matches one character.
struct CharacterSet {
  std::string members;
  std::vector<std::string> matchers;

  bool empty() const { return members.empty() && matchers.empty(); }

  void Add(const CharacterSet& other) {
    members += other.members;
    matchers.insert(matchers.end(), other.matchers.begin(), other.matchers.end());
  }

  // The group is atomic, so that a character in several of the sets is not tried once for each.
  std::string Matcher() const {
    std::vector<std::string> all = matchers;
    if (!members.empty()) all.push_back(Cat("[", members, "]"));
    if (all.size() == 1) return all[0];
    std::string group;
    for (const std::string& each : all) group += Cat(group.empty() ? "(?>" : "|", each);
    return group + ")";
  }

  CharacterSet Complement() const {
    return {"", {matchers.empty() ? Cat("[^", members, "]") : Cat("(?s:(?!", Matcher(), ").)")}};
  }
};

class PatternTranslator {
 public:
  explicit PatternTranslator(const JsonValue& regex) : regex_(regex), rest_(regex.String()) {}

  std::string Translate() {
    std::string to;
    while (!rest_.empty()) {
      for (const std::string_view syntax : {"}+", "{,", "(?m"}) {
        if (rest_.starts_with(syntax)) Reject(syntax);
      }
      if (IsAtEscape()) {
        to += TakeEscape(/*in_class=*/false);
      } else if (Consume("[")) {
        to += TakeClass(/*depth=*/1).Matcher();
      } else {
        TrackIgnoringCase();
        to += Take(1);
      }
    }
    return to;
  }

 private:
  [[noreturn]] void Reject(std::string_view what) const {
    regex_.RejectUnsupported("uses ", what, ", which is not supported");
  }

  bool IsAtEscape() const { return rest_.size() > 1 && rest_[0] == '\\'; }

  std::string_view Take(std::size_t bytes) {
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool Consume(std::string_view prefix) {
    return rest_.starts_with(prefix) && !Take(prefix.size()).empty();
  }

  // (?i:...) applies within its group, and (?i) until the enclosing group ends.
  void TrackIgnoringCase() {
    if (rest_[0] == ')' && ignores_case_.size() > 1) ignores_case_.pop_back();
    if (rest_[0] != '(') return;
    const std::string_view start = rest_.substr(0, rest_.find_first_not_of("?imx", 1));
    const bool turns_on = start.starts_with("(?") && start.find('i') != start.npos;
    const std::size_t end = rest_.find_first_not_of("?imx-", 1);
    if (turns_on && end != rest_.npos && rest_[end] == ')') ignores_case_.back() = true;
    ignores_case_.push_back(turns_on || ignores_case_.back());
  }

  std::string TakeEscape(bool in_class) {
    const char kind = rest_[1];
    const auto is_any_of = [kind](std::string_view kinds) {
      return kinds.find(kind) != kinds.npos;
    };
    if (is_any_of("hHvVKQ")) Reject(rest_.substr(0, 2));
    if (in_class && kind == 'W') Reject("\\W inside a class");

    if (kind == 'u' && rest_.size() >= 6) return Cat("\\x{", Take(6).substr(2), "}");
    if (rest_.substr(2).starts_with('{') && is_any_of("pPx")) {
      const std::string_view escape = Take(std::min(rest_.find('}'), rest_.size() - 1) + 1);
      return kind == 'x' ? std::string(escape) : TranslateProperty(escape);
    }
    const std::string_view escape = Take(2);
    if (!in_class && is_any_of("sSwWbB")) return ExpandShorthand(kind);
    return std::string(kind == 's' ? kSpaceMembers : kind == 'w' ? kWordMembers : escape);
  }

  // Reads from after the opening bracket. PCRE2 has no operations on classes, so an intersection
  // becomes lookaheads: [A&&B] is (?=[A])[B].
  CharacterSet TakeClass(int depth) {
    constexpr int kMaxDepth = 32;
    if (depth > kMaxDepth) regex_.RejectOverLimit("has classes nested more than 32 deep");
    const bool is_negated = Consume("^");
    if (is_negated && depth > 1) RejectIfIgnoringCase("[^");

    CharacterSet set = TakeUnion(Consume("]") ? "\\]" : "", depth);
    std::string lookaheads;
    while (Consume("&&")) {
      RejectIfIgnoringCase("&&");
      CharacterSet next = TakeUnion("", depth);
      if (set.empty() || next.empty()) Reject("&& with nothing on one side");
      lookaheads += Cat("(?=", set.Matcher(), ")");
      set = std::move(next);
    }
    if (!Consume("]")) regex_.Reject("is not a valid regular expression: a class is not closed");

    if (!lookaheads.empty()) set = {"", {Cat("(?:", lookaheads, set.Matcher(), ")")}};
    return is_negated ? set.Complement() : set;
  }

  // Reads up to the next && or closing bracket.
  CharacterSet TakeUnion(std::string members, int depth) {
    CharacterSet set{std::move(members), {}};
    bool is_first = set.empty();
    for (; !rest_.empty() && rest_[0] != ']' && !rest_.starts_with("&&"); is_first = false) {
      if (rest_.starts_with("[:")) Reject("[: inside a class");
      if (IsAtEscape()) {
        set.members += TakeEscape(/*in_class=*/true);
      } else if (Consume("[")) {
        set.Add(TakeClass(depth + 1));
        if (rest_.starts_with('-') && !rest_.starts_with("-]")) Reject("a range from a class");
      } else {
        // A literal dash or caret must stay one wherever the members end up.
        const char c = Take(1)[0];
        if (c == '-' && !is_first && rest_.starts_with('[')) Reject("a range to a class");
        const bool is_last = rest_.starts_with(']') || rest_.starts_with("&&");
        if (c == '^' || (c == '-' && (is_first || is_last))) set.members += '\\';
        set.members += c;
      }
    }
    return set;
  }

  // Oniguruma folds the case of the finished set, and PCRE2 would fold that of each operand.
  void RejectIfIgnoringCase(std::string_view syntax) const {
    if (ignores_case_.back()) Reject(Cat(syntax, " inside a class that ignores case"));
  }

  const JsonValue& regex_;
  std::string_view rest_;
  std::vector<bool> ignores_case_ = {false};  // For the pattern, and for each group that is open.
};

}  // namespace

std::string TranslateToPcre2(const JsonValue& regex) {
  return PatternTranslator(regex).Translate();
}

}  // namespace loadcombine::text
