#include "serialize/diagnosis/names.h"

#include <charconv>

#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "vocab/utf8.h"

namespace loadcombine {

std::string ListOfNames(std::span<const std::string> names, std::size_t max_shown) {
  constexpr std::size_t kMaxNameBytes = 256;
  std::string list;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (i == max_shown) return Cat(list, " and ", names.size() - i, " more");
    if (i > 0) list += i + 1 == names.size() ? " and " : ", ";
    list += names[i].empty() ? "\"\"" : Printable(names[i].substr(0, kMaxNameBytes));
    if (names[i].size() > kMaxNameBytes) list += "...";
  }
  return list;
}

std::filesystem::path PathInNameOf(const ByteSource& source) {
  std::string path;
  for (std::string_view rest = source.name(); !rest.empty();) {
    const auto hex = [&](std::size_t start, std::size_t end) {
      std::uint32_t value = 0;
      std::from_chars(rest.data() + start, rest.data() + end, value, 16);
      return value;
    };
    std::size_t length = rest.starts_with(R"(\\)") ? 2 : 1;
    if (rest.starts_with(R"(\x)") && rest.size() >= 4) {
      length = 4;
      path += static_cast<char>(hex(2, length));
    } else if (rest.starts_with(R"(\u{)") && rest.find('}') != rest.npos) {
      length = rest.find('}') + 1;
      AppendUtf8(static_cast<char32_t>(hex(3, length)), path);
    } else {
      path += rest[0];
    }
    rest.remove_prefix(length);
  }
  return path;
}

}  // namespace loadcombine
