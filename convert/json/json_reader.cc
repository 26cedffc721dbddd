#include "convert/json/json_reader.h"

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "serialize/diagnosis/json_errors.h"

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

std::string WhyNoJsonObject(std::string_view text, simdjson::error_code error) {
  const std::string_view content = TrimStart(text);
  if (content.empty()) return "it is empty";
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    return "it is in UTF-16; save it as UTF-8";
  if (!content.starts_with('{')) return DescribeJsonErrorAt(text, text.size() - content.size());

  // Python's numbers become zeros of the same width, so that the offsets hold.
  const std::string standard = WithWordsRespelled(text, [](std::string_view word) {
    return StandardSpellingOf(word) ? std::optional("0" + std::string(word.size() - 1, ' '))
                                    : std::nullopt;
  });
  const std::optional<std::size_t> offset = FindJsonError(standard);
  return offset ? DescribeJsonErrorAt(text, *offset) : simdjson::error_message(error);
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
