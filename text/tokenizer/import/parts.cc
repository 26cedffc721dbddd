#include "text/tokenizer/import/parts.h"

#include <algorithm>

#include "loadcombine/vocab/unicode.h"
#include "serialize/io/file_type.h"
#include "text/tokenizer/models/word_model.h"

namespace loadcombine::text {

std::vector<std::string_view> TrimmedLinesOf(std::string_view text, const Limits& limits) {
  OrThrow(limits.Check(Limit::kTokens, CountLines(text)));
  std::vector<std::string_view> lines = LinesOf(text);
  for (std::string_view& line : lines) line = line.substr(0, line.find_last_not_of(" \t") + 1);
  return lines;
}

std::optional<std::string> MergeRows::Add(std::string_view left, std::string_view right) {
  joined_.assign(left).append(right.substr(std::min(prefix_bytes_, right.size())));
  for (const std::string_view token : {left, right, std::string_view(joined_)}) {
    const std::optional<std::int32_t> id = lexicon_.IdOf(token);
    if (!id || token.empty())
      return Cat("needs \"", Printable(token.substr(0, 80)), "\", which is not in the vocabulary");
    rows_.push_back(*id);
  }
  return std::nullopt;
}

std::optional<std::string> MergeRows::Add(std::string_view both) {
  if (std::ranges::count(both, ' ') != 1) return "should be two tokens with a space between";
  return Add(both.substr(0, both.find(' ')), both.substr(both.find(' ') + 1));
}

void MergeRows::PutIn(Bundle& records) const {
  records.Put(kMergesRecord, OrThrow(DenseTensor::FromValues({std::ssize(rows_) / 3, 3}, rows_)));
}

Json ProcessingOf(std::string_view type, const std::string& cls, const std::string& sep,
                  const Definition& definition, Json::Members more) {
  more.emplace_back("type", type);
  for (const auto& [key, token] : {std::pair("cls", &cls), {"sep", &sep}}) {
    const std::optional<std::int32_t> id = definition.IdOf(*token);
    if (!id)
      ThrowInvalid("the vocabulary has no ", Printable(*token),
                   "; it may be cut short, or of another kind");
    more.emplace_back(key, std::vector<Json>{std::string_view(*token), *id});
  }
  return Json::Object(more);
}

void AddUsualTokens(std::initializer_list<const char*> tokens, Definition& definition) {
  for (const char* token : tokens) {
    if (definition.IdOf(token) && !definition.IsAdded(token)) definition.Add({token});
  }
}

void SetFromText(std::string_view json, Definition& definition) {
  definition.SetAll(JsonValue::Parse(json, "the settings"));
}

}  // namespace loadcombine::text
