#include "tokenizer/import/sources.h"

#include <absl/strings/ascii.h>

#include "convert/archive/gzip_source.h"
#include "convert/hub.h"
#include "convert/reindex.h"
#include "convert/vocab_text.h"
#include "loadcombine/convert/open.h"
#include "loadcombine/convert/vocab_file.h"
#include "loadcombine/tokenizer/conditioner.h"
#include "loadcombine/tokenizer/registry.h"
#include "serialize/file_type.h"
#include "serialize/memory_source.h"
#include "tokenizer/import/importers.h"
#include "tokenizer/models/sentencepiece_file.h"
#include "tokenizer/pipeline.h"

namespace loadcombine::text {
namespace {

namespace fs = std::filesystem;
using Source = std::shared_ptr<ByteSource>;

bool IsThere(const fs::path& path) {
  return OrRefuse(LocalFiles().KindOf(path)) != FileTree::Kind::kAbsent;
}

[[noreturn]] void RefuseAsAbsent(std::string_view message) {
  throw Refusal{MarkedAsNoSuchFile(Unavailable(message))};
}

// The folder that a tokenizer's file is in, if it is in any.
class Surroundings {
 public:
  Surroundings(std::optional<fs::path> folder, const Limits& limits)
      : folder_(std::move(folder)), limits_(limits) {}

  // `parse(text)` of the file of that name, if there is one. Errors name it.
  template <typename Parse>
  auto Read(const char* name, Parse parse) const -> std::optional<decltype(parse(std::string()))> {
    if (!folder_ || !IsThere(*folder_ / name)) return std::nullopt;
    const std::string text = OrRefuse(ReadWhole(OrRefuse(OpenFile(*folder_ / name)), limits_));
    return Concerning(Cat(name, " beside it"), [&] { return parse(text); });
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

void RefuseLowercase(const Wanted& wanted) {
  if (wanted.options.lowercase)
    Refuse(
        "this has its own rules for case; lowercase and --cased are for a bare WordPiece "
        "vocabulary");
}

void RefuseVocabulary(const Wanted& wanted) {
  if (wanted.options.vocabulary)
    Refuse("this is no model, and so has no vocabulary records to choose from");
}

Definition FromJsonText(const std::string& text, const Surroundings& beside, const Wanted& wanted) {
  const Limits& limits = wanted.options.limits;
  const JsonValue file = JsonValue::Parse(text, "this");
  if (file["[UNK]"].is_null()) RefuseLowercase(wanted);
  if (file["model"].is_object()) return FromTokenizerJson(file, beside.ReadConfig(), limits);
  const Vocab vocab = OrRefuse(ParseVocabText(text, /*must_be_json=*/true, limits));
  const auto merges = beside.Read("merges.txt", [](const std::string& each) { return each; });
  if (merges) return FromVocabAndMerges(vocab, *merges, beside.ReadConfig(), limits);
  if (vocab.Find("[UNK]")) return FromWordPieces(vocab, beside.ReadConfig(), wanted.options);
  RefuseAsAbsent("this vocabulary needs its merges.txt beside it");
}

Definition FromMergesText(const std::string& text, const Surroundings& beside,
                          const Limits& limits) {
  if (IsClipMerges(text)) return FromClipMerges(text, limits);
  const std::optional<Vocab> vocab = beside.Read("vocab.json", [&](const std::string& each) {
    return OrRefuse(ParseVocabText(each, /*must_be_json=*/true, limits));
  });
  if (!vocab) RefuseAsAbsent("these merges need their vocab.json beside them");
  return FromVocabAndMerges(*vocab, text, beside.ReadConfig(), limits);
}

// No word has a blank, so a token that ends with one could never match. `tokenizers` trims them
// too.
std::string WithoutTrailingBlanks(std::string_view text, const Limits& limits) {
  OrRefuse(limits.Check(Limit::kTokens, CountLines(text)));
  std::string trimmed;
  for (const std::string_view line : LinesOf(text))
    trimmed.append(line.substr(0, line.find_last_not_of(" \t") + 1)).append("\n");
  return trimmed;
}

// Nothing for what is none of a tokenizer's own files, and so may be a model.
std::optional<Found> FromOwnFile(const Source& file, const std::optional<fs::path>& path,
                                 const Wanted& wanted) {
  const Limits& limits = wanted.options.limits;
  const bool is_packed = PackingOf(OrRefuse(HeadOf(*file))) == Packing::kGzip;
  const Source content = is_packed ? Gunzip(file, limits) : file;
  const std::string head = OrRefuse(HeadOf(*content));
  const fs::path suffix = path.value_or("").extension();
  const bool is_sentencepiece = SentencePieceFile::StartsLikeOne(head);
  const bool is_text = head.find('\0') == head.npos || suffix == ".txt";
  if (!is_sentencepiece && (!is_text || ProgramFormatOf(head))) return std::nullopt;

  const std::string text = OrRefuse(ReadWhole(content, limits));
  const bool is_merges = IsClipMerges(text) || TrimStart(head).starts_with("#version") ||
                         path.value_or("").filename() == "merges.txt";
  const Surroundings beside(path ? std::optional(path->parent_path()) : std::nullopt, limits);
  return Found{file->name(), Concerning(file->name(), [&] {
                 RefuseVocabulary(wanted);
                 if (is_sentencepiece || is_merges) RefuseLowercase(wanted);
                 if (is_sentencepiece)
                   return FromSentencePiece(text, beside.ReadConfig(), wanted.is_for_llama, limits);
                 if (suffix == ".json" || IsJsonObject(head))
                   return FromJsonText(text, beside, wanted);
                 if (is_merges) return FromMergesText(text, beside, limits);
                 return FromWordPieces(OrRefuse(ParseVocabText(WithoutTrailingBlanks(text, limits),
                                                               /*must_be_json=*/false, limits)),
                                       beside.ReadConfig(), wanted.options);
               })};
}

Found FromSettingsFile(const fs::path& path, const Wanted& wanted) {
  const std::string name = Printable(path.native());
  Concerning(name, [&] {
    RefuseLowercase(wanted);
    RefuseVocabulary(wanted);
  });
  const TokenizerSettings settings = OrRefuse(TokenizerSettings::Read(path, wanted.options.limits));
  const std::shared_ptr<TextEncoder> built =
      Concerning(name, [&] { return OrRefuse(TokenizerRegistry().Build(settings)); });
  Found found{name, dynamic_cast<Tokenizer&>(*built).pipeline().definition()};
  if (const auto* conditioner = dynamic_cast<Conditioner*>(built.get());
      conditioner != nullptr && conditioner->lacks_pinyin_tables())
    found.definition.Warn(
        Cat(name, " gives no PINYIN, so a text with Han characters will be an error"));
  return found;
}

Found FromFolder(const fs::path& folder, const Wanted& wanted) {
  std::vector<const char*> names = {"tokenizer.json", "vocab.txt", "vocab.json"};
  names.insert(
      wanted.is_for_llama ? names.begin() : names.end(),
      {"tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "sentencepiece.model"});
  names.push_back("bpe_simple_vocab_16e6.txt.gz");
  for (const char* name : names) {
    if (IsThere(folder / name)) return FindDefinition(folder / name, wanted);
  }
  const absl::StatusOr<Model> model = OpenModel(folder, {.limits = wanted.options.limits});
  if (absl::IsResourceExhausted(model.status()) || model.ok())
    return FindDefinition(OrRefuse(model), wanted);
  RefuseAsAbsent(Cat(Printable(folder.native()),
                     ": this folder has no tokenizer.json, vocab.txt, vocab.json, tokenizer.model "
                     "or other tokenizer file"));
}

Found FromHubCache(const HubName& name, const Wanted& wanted) {
  const fs::path path = OrRefuse(FindInHubCache(name));
  try {
    return FindDefinition(path, wanted);
  } catch (const Refusal& refusal) {
    if (!refusal.status.GetPayload(kNoSuchFile)) throw;
    RefuseAsAbsent(
        Cat(refusal.status.message(), "; to download the rest, run `", DownloadCommand(name), "`"));
  }
}

const Record& ChooseVocabulary(std::span<const Record> records,
                               const std::optional<std::string>& key) {
  std::vector<const Record*> chosen;
  std::string keys;
  for (const Record& record : records) {
    if (record.kind != RecordKind::kVocab) continue;
    if (!key || KeyOf(record) == key) chosen.push_back(&record);
    if (keys.size() < 200) keys += Cat(keys.empty() ? "" : ", ", Printable(KeyOf(record)));
  }
  if (keys.empty())
    Refuse("it holds no tokenizer and no vocabulary; `loadcombine convert --tokenizer` adds one");
  if (chosen.size() != 1) Refuse("choose one of its vocabularies: ", keys);
  return *chosen[0];
}

}  // namespace

bool NamesSettings(const fs::path& path) {
  const std::string suffix = absl::AsciiStrToLower(path.extension().native());
  return suffix == ".yaml" || suffix == ".yml";
}

Found FindDefinition(const Model& model, const Wanted& wanted) {
  const Model indexed = OrRefuse(Reindexed(model, [](ReadyIndex&) { return absl::OkStatus(); }));
  const std::vector<Record>& records = indexed.index->records;
  const std::string name = model.parts.empty() ? "the model" : model.parts[0].source->name();
  if (!wanted.options.vocabulary) {
    if (std::optional<Definition> stored = Definition::Unpack(records, name, model.limits)) {
      Concerning(name, [&] { RefuseLowercase(wanted); });
      return {name, *std::move(stored)};
    }
  }
  const Record record =
      Concerning(name, [&] { return ChooseVocabulary(records, wanted.options.vocabulary); });
  const Loaded loaded =
      OrRefuse(LoadRecords({record}, {.vocab_mode = VocabMode::kByteExact}, model.limits));
  return {name, Concerning(Describe(record), [&] {
            return FromWordPieces(std::get<Vocab>(loaded.values[0]), {}, wanted.options);
          })};
}

Found FindDefinition(const Source& source, const Wanted& wanted) {
  if (source == nullptr) Refuse("the source is null");
  const Source file = OrRefuse(Seekable(source, wanted.options.limits));
  if (std::optional<Found> found = FromOwnFile(file, std::nullopt, wanted))
    return *std::move(found);
  return FindDefinition(OrRefuse(OpenAnyModel(file, {.limits = wanted.options.limits})), wanted);
}

Found FindDefinition(const fs::path& path, const Wanted& wanted) {
  const FileTree::Kind kind = OrRefuse(LocalFiles().KindOf(path));
  if (kind == FileTree::Kind::kFolder) return FromFolder(path, wanted);
  if (kind == FileTree::Kind::kOther)
    return FindDefinition(OrRefuse(LocalFiles().Open(path)), wanted);
  if (kind == FileTree::Kind::kFile) {
    if (NamesSettings(path)) return FromSettingsFile(path, wanted);
    if (std::optional<Found> found = FromOwnFile(OrRefuse(OpenFile(path)), path, wanted))
      return *std::move(found);
  }
  const OpenOptions opening{.limits = wanted.options.limits};
  const std::optional<HubName> name =
      kind == FileTree::Kind::kAbsent ? ParseHubName(path.native()) : std::nullopt;
  if (name && OpenModel(path, opening).status().GetPayload(kNoSuchFile)) {
    if (path.native().starts_with("hf:")) return FromHubCache(*name, wanted);
    return Concerning(Cat(Printable(path.native()), ": there is no such file; as a hub name"),
                      [&] { return FromHubCache(*name, wanted); });
  }
  return FindDefinition(OrRefuse(OpenAnyModel(path, opening)), wanted);
}

std::shared_ptr<const Pipeline> Compile(Found found) {
  return Concerning(found.name,
                    [&] { return std::make_shared<const Pipeline>(std::move(found.definition)); });
}

}  // namespace loadcombine::text
