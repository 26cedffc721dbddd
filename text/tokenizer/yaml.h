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
  std::string text;                  // Of a scalar.
  std::vector<YamlNode> items;       // Of a list, or a map's keys and values in turn.
  bool is_word_in_brackets = false;  // A list that is written as "[verse]" is.

  // Refuses aliases, a second document, and more than a few levels.
  static YamlNode Parse(std::string_view yaml);

  // Of a list of scalars, in which "[verse]" without quotes counts as one. None for null.
  std::vector<std::string> Strings() const;
};

// As a YAML scalar, in quotes if it needs them.
std::string YamlScalar(const std::string& text);

}  // namespace loadcombine::text
