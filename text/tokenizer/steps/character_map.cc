#include "text/tokenizer/steps/character_map.h"

#include <utf8proc.h>

#include <cstring>

#include "text/errors.h"

namespace loadcombine::text {
namespace {

constexpr std::size_t kLongGrapheme = 6;
constexpr char32_t kZeroWidthJoiner = 0x200D;

std::vector<std::uint32_t> UnitsOfMap(std::string_view stored) {
  std::uint32_t bytes = 0;
  if (stored.size() > sizeof bytes) std::memcpy(&bytes, stored.data(), sizeof bytes);
  if (bytes == 0 || bytes % 4 != 0 || bytes >= stored.size() - sizeof bytes ||
      !stored.ends_with('\0'))
    ThrowMalformed("the character map is damaged or cut short");
  std::vector<std::uint32_t> units(bytes / 4);
  std::memcpy(units.data(), stored.data() + sizeof bytes, bytes);
  return units;
}

// The end of the grapheme that starts at `at`. The search stops once it reaches `limit`.
std::size_t GraphemeEnd(std::string_view text, std::size_t at, std::size_t limit) {
  utf8proc_int32_t state = 0;
  for (Character last = CharacterAt(text, at); (at += last.bytes) < limit;) {
    const Character next = CharacterAt(text, at);
    if (utf8proc_grapheme_break_stateful(static_cast<int>(last.point), static_cast<int>(next.point),
                                         &state))
      break;
    last = next;
  }
  return at;
}

// The two adjacent characters decide, except after a zero-width joiner, which needs more context.
bool StartsGrapheme(std::string_view text, std::size_t at, std::size_t& boundary) {
  if (at <= boundary) return at == boundary;
  const char32_t before = CharacterBefore(text, at).point;
  if (before == kZeroWidthJoiner) {
    while (boundary < at) boundary = GraphemeEnd(text, boundary, text.size());
  } else if (utf8proc_grapheme_break(static_cast<int>(before),
                                     static_cast<int>(CharacterAt(text, at).point))) {
    boundary = at;
  }
  return at == boundary;
}

// The origins of `text` from `first` on, shifted back by the number of characters before `first`.
std::vector<Span> LaggingOrigins(Text text, std::size_t first) {
  std::vector<Span> origins(text.size());
  for (std::size_t behind = 0, at = first; at < text.size();) {
    const std::size_t bytes = CharacterAt(text.bytes, at).bytes;
    std::fill_n(&origins[at], bytes, text.origins[behind]);
    at += bytes;
    behind += CharacterAt(text.bytes, behind).bytes;
  }
  return origins;
}

}  // namespace

CharacterMap::CharacterMap(std::string_view stored)
    : units_(UnitsOfMap(stored)),
      replacements_(stored.substr(4 + 4 * units_.size())),
      trie_(OrThrow(Trie::View(units_, replacements_.size()))) {
  if (FindInvalidUtf8(replacements_) || !trie_.EveryKeyHasValue())
    ThrowMalformed("the character map is damaged");

  // For the fast path: find the ASCII bytes that start no match when ASCII follows.
  for (int first = 0; first < 0x80; ++first) {
    bool stays = true;
    for (int second = 0; second < 0x80; ++second) {
      const std::array pair = {static_cast<char>(first), static_cast<char>(second)};
      stays = stays && !Trie::Walk(trie_.root(), {pair.data(), 2}) && !trie_.Find({pair.data(), 1});
    }
    stays_before_ascii_[first] = stays;
  }
}

Trie::Match CharacterMap::ShortestMatch(std::string_view text) const {
  Trie::Node node = trie_.root();
  for (std::size_t i = 0; i < text.size() && node.Follow(text[i]); ++i) {
    if (node.ends_key()) return {i + 1, node.value()};
  }
  return {};
}

// Matches are rare, so grapheme boundaries are computed only where one is found.
CharacterMap::Change CharacterMap::NextChange(std::string_view text, std::size_t at,
                                              std::size_t& boundary) const {
  const auto byte_at = [text](std::size_t i) { return static_cast<std::uint8_t>(text[i]); };
  while (at < text.size()) {
    while (at + 1 < text.size() && stays_before_ascii_[byte_at(at)] && byte_at(at + 1) < 0x80) ++at;
    const Trie::Match match = ShortestMatch(text.substr(at, kLongGrapheme - 1));
    std::size_t end = at + CharacterAt(text, at).bytes;
    const std::size_t next = end;
    if (match.bytes > 0 && !IsContinuation(replacements_[match.value])) {
      if (StartsGrapheme(text, at, boundary)) {
        const std::size_t whole = GraphemeEnd(text, at, std::min(text.size(), at + kLongGrapheme));
        if (whole - at < kLongGrapheme) end = whole;
      }
      if (at + match.bytes <= end) return {at, end, &replacements_[match.value]};
    }
    at = next;
  }
  return {at, at, {}};
}

// Reproduces two offset bugs of `tokenizers`. After characters are deleted at the very start, all
// origins lag. An inserted character takes the origin of a deletion that follows it.
Text CharacterMap::Apply(Text text, Editors& editors) const {
  std::size_t boundary = 0, first_kept = 0;
  Change change = NextChange(text.bytes, 0, boundary);
  while (change.begin == first_kept && first_kept < text.size() && change.replacement.empty()) {
    first_kept = change.end;
    change = NextChange(text.bytes, first_kept, boundary);
  }
  std::vector<Span> lagging;
  if (first_kept > 0 && text.origins != nullptr) lagging = LaggingOrigins(text, first_kept);
  Editor& editor = editors.Start(lagging.empty() ? text : Text{text.bytes, lagging.data()});
  if (first_kept > 0) editor.Cut(0, first_kept);

  std::size_t end_of_insertion = 0;
  for (; change.begin < text.size(); change = NextChange(text.bytes, change.end, boundary)) {
    const auto [begin, end, replacement] = change;
    editor.Cut(begin, end);
    if (replacement.empty() && begin == end_of_insertion) editor.MoveLastOrigin(begin);
    for (std::size_t at = 0, origin = begin, next = begin; at < replacement.size();) {
      if (next < end) {
        origin = next;
        next += CharacterAt(text.bytes, next).bytes;
      } else {
        end_of_insertion = end;
      }
      const Character c = CharacterAt(replacement, at);
      editor.Put(c.point, origin);
      at += c.bytes;
    }
  }
  return editor.Finish();
}

}  // namespace loadcombine::text
