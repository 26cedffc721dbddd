#include "text/characters.h"

#include <algorithm>
#include <array>
#include <iterator>

namespace loadcombine {
namespace {

// The bits apply from `first` up to the start of the next span.
struct PropertySpan {
  char32_t first;
  std::uint32_t bits;
};

struct CasePair {
  char32_t upper;
  char32_t lower;
};

#include "text/character_table.inc"

}  // namespace

Properties::Properties() {
  static std::array<std::uint32_t, kFirstPlane> table;
  [[maybe_unused]] static const bool is_filled = [] {
    for (const PropertySpan* span = kPropertySpans; span->first < kFirstPlane; ++span) {
      std::fill_n(&table[span->first], std::min(span[1].first, kFirstPlane) - span->first,
                  span->bits);
    }
    return true;
  }();
  first_plane_ = table.data();
}

std::uint32_t Properties::Search(char32_t point) {
  return std::ranges::upper_bound(kPropertySpans, point, {}, &PropertySpan::first)[-1].bits;
}

std::size_t Properties::SkipBack(std::string_view text, std::size_t at, std::uint32_t mask) const {
  while (at > 0) {
    const Character c = CharacterBefore(text, at);
    if (((*this)(c.point) & mask) == 0) break;
    at -= c.bytes;
  }
  return at;
}

Lowercased LowercaseOf(char32_t point) {
  if (point < 0x80) return {point - 'A' < 26 ? point + ('a' - 'A') : point, false};
  const CasePair* pair = std::ranges::lower_bound(kCasePairs, point, {}, &CasePair::upper);
  return {pair != std::end(kCasePairs) && pair->upper == point ? pair->lower : point,
          point == U'İ'};
}

Lowercased LowercaseInContext(std::string_view text, std::size_t at) {
  const Character c = CharacterAt(text, at);
  if (c.point != U'Σ') return LowercaseOf(c.point);
  const Properties properties;
  const std::size_t before = properties.SkipBack(text, at, kCaseIgnorable);
  const std::size_t after = properties.Skip(text, at + c.bytes, kCaseIgnorable);
  const bool is_final =
      before > 0 && (properties(CharacterBefore(text, before).point) & kCased) != 0 &&
      (after == text.size() || (properties(CharacterAt(text, after).point) & kCased) == 0);
  return {is_final ? U'ς' : U'σ', false};
}

}  // namespace loadcombine
