#include "text/tokenizer/import/own_files.h"

#include "convert/archive/gzip_source.h"
#include "convert/open/vocab_text.h"
#include "serialize/io/file_type.h"
#include "serialize/io/memory_source.h"
#include "text/tokenizer/import/importers.h"
#include "text/tokenizer/import/parts.h"
#include "text/tokenizer/models/sentencepiece_file.h"

namespace loadcombine::text {
namespace {

namespace fs = std::filesystem;

// The folder that a tokenizer's file is in, if it is in any.
class Surroundings {
 public:
  Surroundings(std::optional<fs::path> folder, const Limits& limits)
      : folder_(std::move(folder)), limits_(limits) {}

  // `parse(text)` of the file of that name, if there is one. Errors name it.
  template <typename Parse>
  auto Read(const char* name, Parse parse) const -> std::optional<decltype(parse(std::string()))> {
    if (!folder_ || !IsThere(*folder_ / name)) return std::nullopt;
    const std::string text = ContentOf(*folder_ / name, limits_);
    return WithContext(Cat(name, " beside it"), [&] { return parse(text); });
  }

  Config ReadConfig() const {
    const auto json = [this](const char* name) {
      return Read(name, [](const std::string& text) { return JsonValue::Parse(text, "this"); })
          .value_or(JsonValue());
    };
    return {json("tokenizer_config.json"), json("special_tokens_map.json"),
            json("added_tokens.json"), json("config.json")};
  }

 private:
  std::optional<fs::path> folder_;
  const Limits& limits_;
};

Definition FromJsonText(const std::string& text, const Surroundings& beside, const Wanted& wanted) {
  const Limits& limits = wanted.options.limits;
  const JsonValue file = JsonValue::Parse(text, "this");
  if (file["[UNK]"].is_null()) wanted.RefuseLowercase();
  if (file["model"].is_object()) return FromTokenizerJson(file, beside.ReadConfig(), limits);
  const Vocab vocab = OrThrow(ParseVocabText(text, /*must_be_json=*/true, limits));
  const auto merges = beside.Read("merges.txt", [](const std::string& each) { return each; });
  if (merges) return FromVocabAndMerges(vocab, *merges, beside.ReadConfig(), limits);
  if (vocab.Find("[UNK]")) return FromWordPieces(vocab, beside.ReadConfig(), wanted.options);
  RefuseAsAbsent("this vocabulary needs its merges.txt beside it");
}

Definition FromMergesText(const std::string& text, const Surroundings& beside,
                          const Limits& limits) {
  if (IsClipMerges(text)) return FromClipMerges(text, limits);
  const std::optional<Vocab> vocab = beside.Read("vocab.json", [&](const std::string& each) {
    return OrThrow(ParseVocabText(each, /*must_be_json=*/true, limits));
  });
  if (!vocab) RefuseAsAbsent("these merges need their vocab.json beside them");
  return FromVocabAndMerges(*vocab, text, beside.ReadConfig(), limits);
}

Definition FromVocabLines(std::string_view text, const Surroundings& beside,
                          const TokenizerOptions& options) {
  std::string trimmed;
  for (const std::string_view line : TrimmedLinesOf(text, options.limits))
    trimmed.append(line).append("\n");
  const Vocab vocab = OrThrow(ParseVocabText(trimmed, /*must_be_json=*/false, options.limits));
  return FromWordPieces(vocab, beside.ReadConfig(), options);
}

}  // namespace

std::optional<Found> FromOwnFile(const std::shared_ptr<ByteSource>& file,
                                 const std::optional<fs::path>& path, const Wanted& wanted) {
  const Limits& limits = wanted.options.limits;
  const std::shared_ptr<ByteSource> content = OrThrow(GunzipIfPacked(file, limits));
  const std::string head = OrThrow(HeadOf(*content));
  const fs::path suffix = path.value_or("").extension();
  const bool is_sentencepiece = SentencePieceFile::StartsLikeOne(head);
  const bool is_text = head.find('\0') == head.npos || suffix == ".txt";
  if (!is_sentencepiece && (!is_text || ProgramFormatOf(head))) return std::nullopt;

  const std::string text = OrThrow(ReadWhole(content, limits));
  const bool is_merges = IsClipMerges(text) || TrimStart(head).starts_with("#version") ||
                         path.value_or("").filename() == "merges.txt";
  const Surroundings beside(path ? std::optional(path->parent_path()) : std::nullopt, limits);
  const auto define = [&] {
    wanted.RefuseVocabulary();
    if (is_sentencepiece || is_merges) wanted.RefuseLowercase();
    if (is_sentencepiece)
      return FromSentencePiece(text, beside.ReadConfig(), wanted.is_for_llama, limits);
    if (suffix == ".json" || IsJsonObject(head)) return FromJsonText(text, beside, wanted);
    if (is_merges) return FromMergesText(text, beside, limits);
    return FromVocabLines(text, beside, wanted.options);
  };
  return Found{file->name(), WithContext(file->name(), define)};
}

}  // namespace loadcombine::text
