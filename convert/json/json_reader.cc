#include "convert/json/json_reader.h"

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <optional>

#include "loadcombine/vocab/unicode.h"
#include "vocab/utf8.h"

namespace loadcombine {
namespace {

template <typename Integer>
bool IsOutOfRangeOf(std::string_view digits) {
  Integer number = 0;
  const char* const end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, number);
  return stop == end && error == std::errc::result_out_of_range;
}

// What stands in for a number that Python writes and simdjson refuses. Nothing for any other word.
std::optional<std::string> StandardSpellingOf(std::string_view word) {
  constexpr std::size_t kMaxFiniteDigits = 308;
  if (word == "NaN") return "null";

  const bool is_negative = word.starts_with('-');
  const std::string_view magnitude = word.substr(is_negative ? 1 : 0);
  const bool is_huge =
      !magnitude.starts_with('0') &&
      (is_negative ? IsOutOfRangeOf<std::int64_t>(word) : IsOutOfRangeOf<std::uint64_t>(word));
  if (!is_huge && magnitude != "Infinity") return std::nullopt;
  if (is_huge && magnitude.size() <= kMaxFiniteDigits) return Cat(word, ".0");
  return Cat(is_negative ? "-" : "", "1.7976931348623157e308");
}

// Copies `text`, with each word outside the strings replaced by what `respell` gives, if anything.
std::string WithWordsRespelled(
    std::string_view text,
    absl::FunctionRef<std::optional<std::string>(std::string_view)> respell) {
  constexpr std::string_view kDelimiters = "\"{}[]:, \t\r\n";
  std::string copy;
  for (std::size_t at = 0, end = 0; at < text.size(); at = end) {
    std::optional<std::string> respelled;
    end = at + 1;
    if (text[at] == '"') {
      while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
      ++end;
    } else if (kDelimiters.find(text[at]) == kDelimiters.npos) {
      end = std::min(text.find_first_of(kDelimiters, at), text.size());
      respelled = respell(text.substr(at, end - at));
    }
    copy += respelled ? std::string_view(*respelled) : text.substr(at, end - at);
  }
  return copy;
}

// simdjson does not say where it failed, so nlohmann-json reads the text again, and keeps nothing.
class SyntaxErrorFinder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  // The size of the text if it ends too early, and nothing if the syntax is right.
  static std::optional<std::size_t> OffsetIn(std::string_view text) {
    // Python's numbers become zeros of the same width, so that the offsets hold.
    const std::string standard = WithWordsRespelled(text, [](std::string_view word) {
      return StandardSpellingOf(word) ? std::optional("0" + std::string(word.size() - 1, ' '))
                                      : std::nullopt;
    });
    SyntaxErrorFinder finder;
    nlohmann::json::sax_parse(standard, &finder);
    return finder.offset_;
  }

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

// "line 3, column 7 (offset 41)". Columns count characters, as an editor does.
std::string PlaceInText(std::string_view text, std::size_t offset) {
  const char line_end = LineEndOf(text);
  const std::string_view before = WithoutByteOrderMark(text.substr(0, offset));
  const std::string_view line = before.substr(before.rfind(line_end) + 1);
  const auto characters = std::ranges::count_if(line, [](char c) { return (c & 0xc0) != 0x80; });
  return Cat("line ", std::ranges::count(before, line_end) + 1, ", column ", characters + 1,
             " (offset ", offset, ")");
}

std::string WhyNoJsonObject(std::string_view text, simdjson::error_code error) {
  constexpr std::size_t kMaxQuotedBytes = 16;
  const std::string_view content = TrimStart(text);
  if (content.empty()) return "it is empty";
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    return "it is in UTF-16; save it as UTF-8";

  const std::optional<std::size_t> offset =
      content.starts_with('{') ? SyntaxErrorFinder::OffsetIn(text) : text.size() - content.size();
  if (!offset) return simdjson::error_message(error);
  if (*offset >= text.size()) return Cat("it is cut short at ", PlaceInText(text, text.size()));
  if (const auto invalid = FindInvalidUtf8(text.substr(0, *offset + 4));
      invalid && *invalid <= *offset)
    return Cat("it is not UTF-8 at ", PlaceInText(text, *invalid));

  std::string_view found = text.substr(*offset, kMaxQuotedBytes);
  found = found.substr(
      0, std::min(found.find_first_of("\r\n", 1), FindInvalidUtf8(found).value_or(found.size())));
  return Cat("unexpected `", Printable(found), "` at ", PlaceInText(text, *offset));
}

}  // namespace

absl::StatusOr<simdjson::dom::object> ParseJsonObject(simdjson::dom::parser& parser,
                                                      std::string_view text,
                                                      std::string_view what) {
  const std::string_view content = TrimStart(text);
  simdjson::dom::object object;
  simdjson::error_code error = simdjson::INCORRECT_TYPE;
  if (content.starts_with('{')) {
    error = parser.parse(content.data(), content.size()).get(object);
    if (error != simdjson::SUCCESS && error != simdjson::MEMALLOC) {
      const std::string standard = WithWordsRespelled(content, StandardSpellingOf);
      error = parser.parse(standard.data(), standard.size()).get(object);
    }
  }

  if (error == simdjson::SUCCESS) return object;
  if (error == simdjson::MEMALLOC) return absl::ResourceExhaustedError("out of memory");
  return Malformed(what, " is not a JSON object: ", WhyNoJsonObject(text, error));
}

}  // namespace loadcombine
