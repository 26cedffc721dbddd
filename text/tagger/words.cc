#include "loadcombine/tagger/words.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "core/status.h"
#include "text/characters.h"
#include "text/tagger/shapes.h"
#include "text/text_input.h"

namespace loadcombine {
namespace {

// razdel's atom: a run of letters of one alphabet, a run of digits, or any other single character.
struct Atom {
  enum Kind : std::uint8_t { kNone, kRussian, kLatin, kDigits, kPunctuation, kOther };

  Kind kind = kNone;
  char32_t first = 0;
  TextRange range;

  bool IsAnyOf(std::u32string_view marks) const {
    return kind == kPunctuation && marks.find(first) != marks.npos;
  }
  bool is_letters() const { return kind == kRussian || kind == kLatin; }
  bool is_wordlike() const { return kind != kNone && kind != kPunctuation; }
};

class AtomReader {
 public:
  explicit AtomReader(std::string_view text) : text_(text) {}

  // Returns an atom of kind kNone at the end of the text.
  Atom Next() {
    while (at_ < text_.size() && KindHere() == Atom::kNone) Step();
    if (at_ == text_.size()) return {};
    Atom atom{KindHere(), CharacterAt(text_, at_).point, {.begin = at_, .start = count_}};
    do Step();
    while (atom.kind <= Atom::kDigits && at_ < text_.size() && KindHere() == atom.kind);
    atom.range.end = at_;
    atom.range.stop = count_;
    return atom;
  }

 private:
  void Step() {
    at_ += CharacterAt(text_, at_).bytes;
    ++count_;
  }

  // kNone for white space, by Python's definition.
  Atom::Kind KindHere() const {
    constexpr std::u32string_view kWideMarks = U"№…‑–—−«»“”‘’„";
    const char32_t c = CharacterAt(text_, at_).point;
    if (tagging::IsRussian(c)) return Atom::kRussian;
    if (tagging::IsLatin(c)) return Atom::kLatin;
    if ((properties_(c) & kSpace) != 0 || (c >= 0x1C && c <= 0x1F)) return Atom::kNone;
    if ((properties_(c) & kDecimalDigit) != 0) return Atom::kDigits;
    const bool is_mark =
        c < 0x80 ? absl::ascii_ispunct(c) && c != '{' : kWideMarks.find(c) != kWideMarks.npos;
    return is_mark ? Atom::kPunctuation : Atom::kOther;
  }

  Properties properties_;
  std::string_view text_;
  std::uint32_t at_ = 0, count_ = 0;
};

// [=:;]-?[)(]{1,3}
bool IsEmoticon(std::string_view text) {
  if (text.size() > 5 || text.find_first_of("=:;") != 0) return false;
  text.remove_prefix(text.substr(1).starts_with('-') ? 2 : 1);
  return !text.empty() && text.size() <= 3 && text.find_first_not_of("()") == text.npos;
}

// Whether `mark` holds its two neighbours together, as in "кто-то" and "3.14".
bool IsConnector(const Atom& before, const Atom& mark, const Atom& after) {
  return (mark.IsAnyOf(U"‑–—−-_") && before.is_wordlike() && after.is_wordlike()) ||
         (mark.IsAnyOf(U".,/\\") && before.kind == Atom::kDigits && after.kind == Atom::kDigits);
}

// Whether the adjacent middle two atoms join. `word` is the current word, up to the third's end.
bool ShouldJoin(const std::array<Atom, 4>& atoms, std::string_view word, std::string_view text) {
  const auto& [before, left, right, after] = atoms;
  if (IsConnector(before, left, right) || IsConnector(left, right, after)) return true;
  if (left.kind == Atom::kPunctuation && right.kind == Atom::kPunctuation) {
    return (left.IsAnyOf(U".?!…") && right.IsAnyOf(U".?!…")) ||
           (left.first == right.first && left.IsAnyOf(U"-*")) || IsEmoticon(word);
  }
  if (left.kind == Atom::kOther) return right.kind == Atom::kOther || right.is_letters();
  if (right.kind == Atom::kOther) return left.is_letters();
  return right.first == '!' && absl::EqualsIgnoreCase(Cat(left.range.In(text)), "yahoo");
}

}  // namespace

absl::StatusOr<std::vector<TextRange>> SplitWords(std::string_view text) {
  return WithoutExceptions([&] {
    CheckText(text);
    std::vector<TextRange> words;
    AtomReader reader(text);
    std::array<Atom, 4> atoms;
    atoms[2] = reader.Next();
    while (atoms[2].kind != Atom::kNone) {
      atoms[3] = reader.Next();
      const TextRange range = atoms[2].range;
      if (!words.empty() && words.back().end == range.begin &&
          ShouldJoin(atoms, text.substr(words.back().begin, range.end - words.back().begin),
                     text)) {
        words.back().end = range.end;
        words.back().stop = range.stop;
      } else {
        words.push_back(range);
      }
      atoms = {atoms[1], atoms[2], atoms[3]};
    }
    return words;
  });
}

}  // namespace loadcombine
