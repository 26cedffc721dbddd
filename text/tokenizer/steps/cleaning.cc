// OpenCLIP's cleaning modes: ftfy's repairs, HTML entities, white space, case and punctuation.
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <utf8proc.h>

#include <charconv>

#include "core/once.h"
#include "core/status.h"
#include "text/tokenizer/steps/normal_forms.h"
#include "text/tokenizer/steps/normalizers.h"
#include "text/trie.h"

namespace loadcombine::text {
namespace {

// HTML's named character references: "name=hex,hex name=hex ..."
constexpr const char* kEntityTable =
#include "text/tokenizer/steps/entity_table.inc"
    ;

struct Reference {
  std::size_t bytes = 0;  // After the ampersand. 0 if there is no reference.
  std::u32string text;
};

class Entities {
 public:
  Entities() : units_(Index()), trie_(OrThrow(Trie::View(units_, texts_.size()))) {}

  Reference LongestMatch(std::string_view after_ampersand) const {
    const Trie::Match match = Trie::LongestMatch(trie_.root(), after_ampersand);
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

// Reads a C1 control, U+0080 to U+009F, as Windows-1252, which is nearly always what was meant.
char32_t FromWindows1252(char32_t control) {
  constexpr std::u32string_view kMapped = U"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
  static_assert(kMapped.size() == 32);
  return kMapped[control - 0x80];
}

Reference NumericReference(std::string_view text) {
  const bool is_hex = text.size() > 1 && (text[1] | 0x20) == 'x';
  const char* digits = text.data() + (is_hex ? 2 : 1);
  std::uint32_t point = ~0U;  // Unchanged if the number is too large.
  const char* end = std::from_chars(digits, text.end(), point, is_hex ? 16 : 10).ptr;
  if (end == digits) return {};
  const std::size_t bytes = end - text.data() + (end != text.end() && *end == ';' ? 1 : 0);

  // The HTML standard's rules for numeric references, as Python applies them.
  if (point == 0 || point > 0x10FFFF || (point >= 0xD800 && point <= 0xDFFF))
    return {bytes, {kReplacementCharacter}};
  const bool is_control =
      point == 0x7F || (point < ' ' && (point < '\t' || point == '\v' || point > '\r'));
  if (is_control || (point >= 0xFDD0 && point <= 0xFDEF) || (point & 0xFFFE) == 0xFFFE)
    return {bytes, {}};
  return {bytes, {point >= 0x80 && point <= 0x9F ? FromWindows1252(point) : point}};
}

Reference AnyReference(std::string_view text) {
  const Entities& entities = Once([] { return Entities(); });
  return text.starts_with('#') ? NumericReference(text) : entities.LongestMatch(text);
}

// Like ftfy: the semicolon is required, and a name may be in capitals.
Reference TerminatedReference(std::string_view text) {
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

// Like a browser and Python's html.unescape: some names need no semicolon.
Text DecodeEntities(Text text, Editors& editors) { return DecodeWith(AnyReference, text, editors); }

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
  Cluster width_folder({.composes = true, .is_compatibility = true});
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
      width_folder.Add(point, properties(point), at);
      editor.Cut(at, end);
      for (const Cluster::Item& item : width_folder.Finish()) editor.Put(item.point, at);
    } else if (const std::string_view letters = LettersOfLigature(point); !letters.empty()) {
      editor.Replace(at, end, letters);
    } else if (point != c.point) {
      editor.Replace(at, end, point);
    }
  });
}

// The end of the ANSI escape, such as "ESC [ 1;31 m", that starts at `at`, or else `at`.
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

Text RepairToFixedPoint(Text text, bool decodes_entities, Editors& editors) {
  std::string before;
  for (int round = 0; round < kMaxRepairRounds && text.bytes != before; ++round) {
    before = text.bytes;
    if (decodes_entities) text = DecodeWith(TerminatedReference, text, editors);
    text = RemoveControls(RepairCharacters(text, editors), editors);
    text = Normalize(text, {.composes = true, .uses_latest_unicode = true}, editors);
  }
  return text;
}

// ftfy.fix_text, without its mojibake heuristics. From the first line with a "<" on, the text may
// be HTML, so entities there are not decoded in this step.
Text Repair(Text text, Editors& editors) {
  const std::size_t tag = text.bytes.find('<');
  const std::size_t html = tag == text.bytes.npos ? text.size() : text.bytes.rfind('\n', tag) + 1;
  if (html == 0 || html == text.size()) return RepairToFixedPoint(text, html > 0, editors);

  Editor& joined = editors.Start(text);
  joined.Cut(0, text.size());
  Editors part_editors;
  part_editors.set_max_bytes(joined.max_bytes());
  joined.Put(RepairToFixedPoint(text.Part(0, html), true, part_editors));
  joined.Put(RepairToFixedPoint(text.Part(html, text.size()), false, part_editors));
  return joined.Finish();
}

Text CollapseSpaces(Text text, Editors& editors) {
  text = Strip(text);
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

std::vector<TextStep> CleaningSteps(Cleaning mode) {
  if (mode == Cleaning::kNone) return {};
  std::vector<TextStep> steps = {Repair, DecodeEntities, DecodeEntities};
  if (mode == Cleaning::kCanonicalize) steps.emplace_back(RemovePunctuation);
  if (mode != Cleaning::kWhitespace) steps.emplace_back(LowercaseWords);
  steps.emplace_back(CollapseSpaces);
  return steps;
}

}  // namespace loadcombine::text

std::optional<loadcombine::Cleaning> loadcombine::CleaningFromName(std::string_view name) {
  const auto* found = std::ranges::find(text::kCleaningNames, name);
  if (found == text::kCleaningNames.end()) return std::nullopt;
  return static_cast<Cleaning>(found - text::kCleaningNames.begin());
}
