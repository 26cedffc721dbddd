// Unicode character properties, pinned so that token ids do not depend on the system's Unicode.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "vocab/utf8.h"

namespace loadcombine {

// scripts/tables/characters.py generates these bits, in this order.
enum Property : std::uint32_t {
  kSpace = 1 << 0,
  kLetter = 1 << 1,   // \p{L} in a `tokenizers` regex.
  kNumber = 1 << 2,   // \p{N} in a `tokenizers` regex.
  kNumeric = 1 << 3,  // What the Digits pre-tokenizer splits at.
  kWordCharacter = 1 << 4,
  kBertControl = 1 << 5,
  kBertPunctuation = 1 << 6,
  kBertIdeograph = 1 << 7,
  kNonspacingMark = 1 << 8,
  kMark = 1 << 9,
  kHasLowercase = 1 << 10,
  kNotNfd = 1 << 11,
  kNotNfkd = 1 << 12,
  kNotNfc = 1 << 13,
  kNotNfkc = 1 << 14,
  kHasCombiningClass = 1 << 15,
  kComposesBackward = 1 << 16,
  kAfterUnicode9 = 1 << 17,  // Added after Unicode 9, so `tokenizers` skips it.
  kCased = 1 << 18,
  kCaseIgnorable = 1 << 19,
  kLowercase = 1 << 20,
  kUppercase = 1 << 21,
  kDecimalDigit = 1 << 22,
  kLatestLetter = 1 << 23,  // \p{L} in the latest Unicode.
  kAfterUnicode14 = 1 << 24,
  kLatestNumber = 1 << 25,
};

// Looks up Property bits in a table that is filled on first use. Construct it outside a hot loop.
class Properties {
 public:
  Properties();

  std::uint32_t operator()(char32_t point) const {
    return point < kFirstPlane ? first_plane_[point] : Search(point);
  }

  // The first position from `at` on whose character has a bit of `mask`, or the text's size.
  std::size_t Find(std::string_view text, std::size_t at, std::uint32_t mask) const {
    return SkipWhile(text, at, [mask](std::uint32_t bits) { return (bits & mask) == 0; });
  }

  // The first position from `at` on whose character has no bit of `mask`, or the text's size.
  std::size_t Skip(std::string_view text, std::size_t at, std::uint32_t mask) const {
    return SkipWhile(text, at, [mask](std::uint32_t bits) { return (bits & mask) != 0; });
  }

  // Like Skip, but backwards from `at`.
  std::size_t SkipBack(std::string_view text, std::size_t at, std::uint32_t mask) const;

 private:
  static constexpr char32_t kFirstPlane = 0x10000;
  static std::uint32_t Search(char32_t point);

  template <typename Test>
  std::size_t SkipWhile(std::string_view text, std::size_t at, Test test) const {
    while (at < text.size()) {
      const Character c = CharacterAt(text, at);
      if (!test((*this)(c.point))) break;
      at += c.bytes;
    }
    return at;
  }

  const std::uint32_t* first_plane_;
};

// A lowercase mapping is one character, except that U+0130 also gives a combining dot.
struct Lowercased {
  char32_t point;
  bool has_dot;
};
inline constexpr char32_t kCombiningDot = 0x307;
Lowercased LowercaseOf(char32_t point);

// Like Python's str.lower: a capital sigma that ends a word becomes a final sigma.
Lowercased LowercaseInContext(std::string_view text, std::size_t at);

}  // namespace loadcombine
