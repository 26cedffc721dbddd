#include "text/tokenizer/steps/cleaning.h"

#include <absl/strings/ascii.h>

#include "text/tokenizer/steps/entities.h"
#include "text/tokenizer/steps/normal_forms.h"
#include "text/tokenizer/steps/normalizers.h"

namespace loadcombine {
namespace text {
namespace {

constexpr auto kCleaningNames =
    std::to_array<std::string_view>({"none", "whitespace", "lower", "canonicalize"});

// Each round undoes one more level of "&amp;amp;". A bound keeps the time linear.
constexpr int kMaxRepairRounds = 16;

bool IsBetween(char32_t point, char32_t first, char32_t last) {
  return point >= first && point <= last;
}

std::string_view LettersOfLigature(char32_t point) {
  static constexpr auto kLigatures = std::to_array<std::pair<char32_t, std::string_view>>(
      {{U'Ĳ', "IJ"},  {U'ĳ', "ij"},  {U'ŉ', "'n"}, {U'Ǆ', "DŽ"}, {U'ǅ', "Dž"}, {U'ǆ', "dž"},
       {U'Ǉ', "LJ"},  {U'ǈ', "Lj"},  {U'ǉ', "lj"}, {U'Ǌ', "NJ"}, {U'ǋ', "Nj"}, {U'ǌ', "nj"},
       {U'Ǳ', "DZ"},  {U'ǲ', "Dz"},  {U'ǳ', "dz"}, {U'ﬀ', "ff"}, {U'ﬁ', "fi"}, {U'ﬂ', "fl"},
       {U'ﬃ', "ffi"}, {U'ﬄ', "ffl"}, {U'ﬅ', "ſt"}, {U'ﬆ', "st"}});
  if (!IsBetween(point, U'Ĳ', U'ǳ') && !IsBetween(point, U'ﬀ', U'ﬆ')) return {};
  for (const auto& [ligature, letters] : kLigatures) {
    if (ligature == point) return letters;
  }
  return {};
}

Text RepairCharacters(Text text, Editors& editors) {
  const Properties properties;
  Cluster narrowing({.composes = true, .is_compatibility = true});
  return EditEach(text, editors, [&](Editor& editor, std::size_t at, Character c) {
    const std::size_t end = at + c.bytes;
    const char32_t point = IsBetween(c.point, 0x80, 0x9F) ? FromWindows1252(c.point) : c.point;
    if (point == '\r') {
      editor.Replace(at, end, std::string_view(text.bytes.substr(end, 1) == "\n" ? "" : "\n"));
    } else if (point < 0x80) {
      return;
    } else if (point == 0x2028 || point == 0x2029) {
      editor.Replace(at, end, U'\n');
    } else if (point == 0x02BC || IsBetween(point, 0x2018, 0x201F)) {
      editor.Replace(at, end, point < 0x201C ? U'\'' : U'"');
    } else if (point == 0x3000 || IsBetween(point, 0xFF01, 0xFFEF)) {
      narrowing.Add(point, properties(point), at);
      editor.Cut(at, end);
      for (const Cluster::Item& item : narrowing.Finish()) editor.Put(item.point, at);
    } else if (const std::string_view letters = LettersOfLigature(point); !letters.empty()) {
      editor.Replace(at, end, letters);
    } else if (point != c.point) {
      editor.Replace(at, end, point);
    }
  });
}

// Where a terminal's "ESC [ 1;31 m" that starts at `at` ends, or else `at`.
std::size_t EndOfEscape(std::string_view text, std::size_t at) {
  if (text.substr(at, 2) != "\x1B[") return at;
  const Properties properties;
  std::size_t end = properties.Skip(text, at + 2, kDecimalDigit);
  while (text.substr(end, 1) == ";") end = properties.Skip(text, end + 1, kDecimalDigit);
  return end < text.size() && absl::ascii_isalpha(text[end]) ? end + 1 : at;
}

Text RemoveControls(Text text, Editors& editors) {
  return EditEach(text, editors, [&](Editor& editor, std::size_t at, Character c) {
    const char32_t point = c.point;
    if (point < '\t' || point == '\v' || IsBetween(point, 0x0E, 0x1F) || point == 0x7F ||
        IsBetween(point, 0x206A, 0x206F) || point == 0xFEFF || IsBetween(point, 0xFFF9, 0xFFFC))
      editor.Cut(at, std::max(at + c.bytes, EndOfEscape(text.bytes, at)));
  });
}

Text RepairUntilSettled(Text text, bool decodes_entities, Editors& editors) {
  std::string before;
  for (int round = 0; round < kMaxRepairRounds && text.bytes != before; ++round) {
    before = text.bytes;
    if (decodes_entities) text = DecodeClosedEntities(text, editors);
    text = RemoveControls(RepairCharacters(text, editors), editors);
    text = Normalize(text, {.composes = true, .has_late_characters = true}, editors);
  }
  return text;
}

// ftfy.fix_text, without its guesses at mojibake. From the first line with a "<" on, the text may
// be HTML, and so keeps its entities for now.
Text Repair(Text text, Editors& editors) {
  const std::size_t tag = text.bytes.find('<');
  const std::size_t html = tag == text.bytes.npos ? text.size() : text.bytes.rfind('\n', tag) + 1;
  if (html == 0 || html == text.size()) return RepairUntilSettled(text, html > 0, editors);
  Editor& joined = editors.Start(text);
  joined.Cut(0, text.size());
  Editors apart;
  apart.set_ceiling(joined.ceiling());
  joined.Put(RepairUntilSettled(text.Part(0, html), true, apart));
  joined.Put(RepairUntilSettled(text.Part(html, text.size()), false, apart));
  return joined.Finish();
}

Text CollapseSpaces(Text text, Editors& editors) {
  text = Stripped(text);
  const Properties properties;
  Editor& editor = editors.Start(text);
  for (std::size_t at = 0, end; (at = properties.Find(text.bytes, at, kSpace)) < text.size();
       at = end) {
    end = properties.Skip(text.bytes, at, kSpace);
    if (text.bytes.substr(at, end - at) != " ") editor.Replace(at, end, U' ');
  }
  return editor.Finish();
}

Text LowercaseWords(Text text, Editors& editors) {
  const Properties properties;
  return EditEach(text, editors, [&](Editor& editor, std::size_t at, Character c) {
    if ((properties(c.point) & kHasLowercase) == 0) return;
    const Lowercased lower = LowercaseInContext(text.bytes, at);
    editor.Replace(at, at + c.bytes, lower.point);
    if (lower.has_dot) editor.Put(kCombiningDot, at);
  });
}

Text RemovePunctuation(Text text, Editors& editors) {
  return EditEach(text, editors, [&](Editor& editor, std::size_t at, Character c) {
    if (c.point < 0x80 && absl::ascii_ispunct(c.point))
      editor.Replace(at, at + 1, std::string_view(c.point == '_' ? " " : ""));
  });
}

}  // namespace

std::string_view NameOf(Cleaning mode) { return kCleaningNames.at(static_cast<std::size_t>(mode)); }

std::vector<Rewrite> CleaningSteps(Cleaning mode) {
  if (mode == Cleaning::kNone) return {};
  std::vector<Rewrite> steps = {Repair, DecodeEntities, DecodeEntities};
  if (mode == Cleaning::kCanonicalize) steps.emplace_back(RemovePunctuation);
  if (mode != Cleaning::kWhitespace) steps.emplace_back(LowercaseWords);
  steps.emplace_back(CollapseSpaces);
  return steps;
}

}  // namespace text

std::optional<Cleaning> CleaningFromName(std::string_view name) {
  const auto* found = std::ranges::find(text::kCleaningNames, name);
  if (found == text::kCleaningNames.end()) return std::nullopt;
  return static_cast<Cleaning>(found - text::kCleaningNames.begin());
}

}  // namespace loadcombine
