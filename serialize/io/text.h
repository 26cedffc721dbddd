// Text as people save it: with or without a byte-order mark, with any kind of line end, and with or
// without a last one.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

namespace loadcombine {

inline std::string_view WithoutByteOrderMark(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  return text;
}

// Without a byte-order mark and leading spaces.
inline std::string_view TrimStart(std::string_view text) {
  text = WithoutByteOrderMark(text);
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

inline char LineEndOf(std::string_view text) { return text.find('\n') == text.npos ? '\r' : '\n'; }

inline std::size_t CountLines(std::string_view text) {
  return text.empty() ? 0 : std::count(text.begin(), text.end() - 1, LineEndOf(text)) + 1;
}

inline std::vector<std::string_view> LinesOf(std::string_view text) {
  text = WithoutByteOrderMark(text);
  const char line_end = LineEndOf(text);
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    std::string_view& line = lines.emplace_back(text.substr(0, text.find(line_end)));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    while (line.ends_with('\r')) line.remove_suffix(1);
  }
  return lines;
}

}  // namespace loadcombine
