// A word's shape, such as RU_Xx or NUM, which tells a tagger what lowercasing hides.
#pragma once

#include <array>

#include "text/lexicon.h"

namespace loadcombine::tagging {

class Shapes {
 public:
  // Refuses a list that lacks any shape that a word can have.
  explicit Shapes(Lexicon names);

  // `word` is not empty.
  std::int32_t IdOf(std::string_view word) const;
  std::size_t size() const { return names_.size(); }

 private:
  using Outlines = std::array<std::int32_t, 7>;

  std::int32_t Needed(const std::string& name) const;
  Outlines OutlinesOf(std::string_view alphabet) const;

  Lexicon names_;
  Outlines russian_, latin_;
  std::int32_t number_, marks_, other_;
};

}  // namespace loadcombine::tagging
