// Patterns over dotted names.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace loadcombine {

// A name is made of parts, between dots. In a pattern, * stands for any text within one part, and a
// part ** for any number of parts. Each takes as little as it can, from the left.
class NamePattern {
 public:
  using Parts = std::vector<std::string_view>;

  // What the wildcards stood for. It borrows the name.
  struct Captures {
    std::vector<std::string_view> texts;
    std::vector<Parts> part_lists;
  };

  NamePattern() = default;
  explicit NamePattern(std::string_view text);

  // False if ** is inside a part.
  bool is_well_formed() const;
  // Whether a match of `other` has a capture for each of this pattern's wildcards.
  bool CanBeFilledFrom(const NamePattern& other) const;

  std::optional<Captures> Match(std::string_view name) const;
  // The n-th * and the n-th ** take what the n-th of their kind captured.
  std::string Fill(const Captures& captures) const;

 private:
  std::vector<std::string> parts_;
  std::size_t stars_ = 0;
  std::size_t double_stars_ = 0;
};

}  // namespace loadcombine
