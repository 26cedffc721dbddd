#include "loadcombine/convert/vocab_file.h"

#include <algorithm>
#include <unordered_map>

#include "convert/json/json_reader.h"
#include "convert/open/vocab_text.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/diagnosis.h"
#include "serialize/io/cursor.h"
#include "serialize/io/file_type.h"
#include "serialize/io/memory_source.h"
#include "serialize/io/text.h"

namespace loadcombine {
namespace {

using TokenIds = std::vector<std::pair<std::string_view, std::int32_t>>;

// Vocab keeps the first id that it is given, so each token's last one goes in first.
Vocab VocabOf(const TokenIds& entries) {
  std::unordered_map<std::string_view, std::int32_t> last;
  for (const auto& [token, id] : entries) last[token] = id;
  Vocab vocab(VocabMode::kByteExact);
  vocab.Reserve(last.size());
  for (const bool is_kept : {true, false}) {
    for (const auto& [token, id] : entries) {
      if ((last[token] == id) == is_kept) vocab.Add(token, id);
    }
  }
  return vocab;
}

absl::StatusOr<Vocab> FromJson(const simdjson::dom::object& object, const Limits& limits) {
  TokenIds entries;
  for (const auto [token, value] : object) {
    std::int64_t id = 0;
    if (value.get(id) != simdjson::SUCCESS || !std::in_range<std::int32_t>(id)) {
      return InvalidArgument(
          "the value of \"", Printable(token),
          "\" is not a 32-bit integer; this may be another JSON file than vocab.json");
    }
    entries.emplace_back(token, id);
    LC_RETURN_IF_ERROR(limits.Check(Limit::kTokens, entries.size()));
  }
  return VocabOf(entries);
}

absl::StatusOr<Vocab> FromLines(std::string_view text, const Limits& limits) {
  LC_RETURN_IF_ERROR(limits.Check(Limit::kTokens, CountLines(text)));
  TokenIds entries;
  for (const std::string_view token : LinesOf(text)) {
    if (!simdjson::validate_utf8(token) || token.find('\0') != std::string_view::npos) {
      return InvalidArgument("line ", entries.size() + 1,
                             " is not UTF-8 text; save the file as UTF-8");
    }
    entries.emplace_back(token, entries.size());
  }
  return VocabOf(entries);
}

}  // namespace

absl::StatusOr<Vocab> ParseVocabText(std::string_view text, bool must_be_json,
                                     const Limits& limits) {
  if (WithoutByteOrderMark(text).empty()) return InvalidArgument("the file is empty");
  if (const auto diagnosis = DiagnoseFailedDownload(text.substr(0, kHeadBytes)))
    return InvalidArgument(*diagnosis);
  simdjson::dom::parser parser;
  const absl::StatusOr<simdjson::dom::object> object = ParseJsonObject(parser, text, "this");
  if (object.ok()) return FromJson(*object, limits);
  if (must_be_json || absl::IsResourceExhausted(object.status())) return object.status();
  return FromLines(WithoutByteOrderMark(text), limits);
}

absl::StatusOr<Vocab> ReadVocabFile(const std::filesystem::path& path, const Limits& limits) {
  return WithoutExceptions([&]() -> absl::StatusOr<Vocab> {
    LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> source, OpenFile(path));
    LC_ASSIGN_OR_RETURN(const std::string text, ReadWhole(source, limits));
    absl::StatusOr<Vocab> vocab = ParseVocabText(text, path.extension() == ".json", limits);
    LC_RETURN_IF_ERROR(Annotate(source->name(), DefaultToDamaged(vocab.status())));
    return vocab;
  });
}

}  // namespace loadcombine
