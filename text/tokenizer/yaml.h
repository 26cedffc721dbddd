// One YAML document as a small tree with line numbers. yaml-cpp does the parsing.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace loadcombine::text {

struct YamlNode {
  enum class Kind : std::uint8_t { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  int line = 1;
  std::string text;                  // For a scalar.
  std::vector<YamlNode> items;       // A list's items, or a map's keys and values in turn.
  bool is_word_in_brackets = false;  // A list written exactly like "[verse]".

  // Throws for an alias, a second document, or deep nesting.
  static YamlNode Parse(std::string_view yaml);

  // The items of a list of scalars, where an unquoted [verse] counts as a scalar. Empty for null.
  std::vector<std::string> Strings() const;
};

// `text` as a YAML scalar, quoted if necessary.
std::string YamlScalar(const std::string& text);

}  // namespace loadcombine::text
