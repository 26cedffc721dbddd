// A word's shape, such as RU_Xx or NUM: a feature that keeps what lowercasing removes.
#pragma once

#include <array>

#include "text/lexicon.h"

namespace loadcombine::tagging {

// The alphabets of razdel and slovnet. Both match case-insensitively, which admits a few rare
// letters that fold into the usual ranges.
inline bool IsRussian(char32_t c) {
  return (c >= U'А' && c <= U'я') || c == U'ё' || c == U'Ё' || (c >= 0x1C80 && c <= 0x1C86);
}

inline bool IsLatin(char32_t c) {
  return (c | 0x20) - 'a' < 26 || c == U'İ' || c == U'ı' || c == U'ſ' || c == 0x212A;
}

class Shapes {
 public:
  // Throws if `names` lacks a shape that a word can have.
  explicit Shapes(Lexicon names);

  // `word` is not empty.
  std::int32_t IdOf(std::string_view word) const;
  std::size_t size() const { return names_.size(); }

 private:
  using CaseIds = std::array<std::int32_t, 7>;

  std::int32_t RequiredId(const std::string& name) const;
  CaseIds CaseIdsOf(std::string_view alphabet) const;

  Lexicon names_;
  CaseIds russian_, latin_;
  std::int32_t number_, punctuation_, other_;
};

}  // namespace loadcombine::tagging
