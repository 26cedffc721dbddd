#include "serialize/diagnosis/json_errors.h"

#include <algorithm>

#ifdef LOADCOMBINE_HAS_NLOHMANN_JSON
#include <nlohmann/json.hpp>
#endif

#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/text.h"
#include "vocab/utf8.h"

namespace loadcombine {
namespace {

#ifdef LOADCOMBINE_HAS_NLOHMANN_JSON
// Keeps nothing but the place of the error.
class SyntaxErrorFinder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  std::optional<std::size_t> offset() const { return offset_; }

  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(number_integer_t) override { return true; }
  bool number_unsigned(number_unsigned_t) override { return true; }
  bool number_float(number_float_t, const string_t&) override { return true; }
  bool string(string_t&) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool start_object(std::size_t) override { return true; }
  bool key(string_t&) override { return true; }
  bool end_object() override { return true; }
  bool start_array(std::size_t) override { return true; }
  bool end_array() override { return true; }

  // `end` follows the last byte read. A misplaced string or number is reported at its start.
  bool parse_error(std::size_t end, const std::string& token,
                   const nlohmann::json::exception& error) override {
    const std::string_view message = error.what();
    const bool is_whole = message.find("- unexpected string literal") != message.npos ||
                          message.find("- unexpected number literal") != message.npos;
    offset_ = end - std::min(end, is_whole ? token.size() : 1);
    return false;
  }

 private:
  std::optional<std::size_t> offset_;
};
#endif

// "line 3, column 7 (offset 41)". Columns count characters, as an editor does.
std::string PlaceInText(std::string_view text, std::size_t offset) {
  const char line_end = LineEndOf(text);
  const std::string_view before = WithoutByteOrderMark(text.substr(0, offset));
  const std::string_view line = before.substr(before.rfind(line_end) + 1);
  return Cat("line ", std::ranges::count(before, line_end) + 1, ", column ",
             CountCharacters(line) + 1, " (offset ", offset, ")");
}

}  // namespace

std::optional<std::size_t> FindJsonError([[maybe_unused]] std::string_view text) {
#ifdef LOADCOMBINE_HAS_NLOHMANN_JSON
  SyntaxErrorFinder finder;
  nlohmann::json::sax_parse(text, &finder);
  return finder.offset();
#else
  return std::nullopt;
#endif
}

std::string DescribeJsonErrorAt(std::string_view text, std::size_t offset) {
  constexpr std::size_t kMaxQuotedBytes = 16;
  if (offset >= text.size()) return Cat("it is cut short at ", PlaceInText(text, text.size()));
  if (const auto invalid = FindInvalidUtf8(text.substr(0, offset + 4));
      invalid && *invalid <= offset)
    return Cat("it is not UTF-8 at ", PlaceInText(text, *invalid));

  std::string_view found = text.substr(offset, kMaxQuotedBytes);
  found = found.substr(
      0, std::min(found.find_first_of("\r\n", 1), FindInvalidUtf8(found).value_or(found.size())));
  return Cat("unexpected `", Printable(found), "` at ", PlaceInText(text, offset));
}

}  // namespace loadcombine
