#include "text/tokenizer/import/sources.h"

#include <absl/strings/ascii.h>

#include "convert/archive/gzip_source.h"
#include "convert/open/snapshot.h"
#include "convert/open/vocab_text.h"
#include "core/platform/paths.h"
#include "loadcombine/convert/open.h"
#include "loadcombine/serialize/file_tree.h"
#include "loadcombine/tokenizer/conditioner.h"
#include "loadcombine/tokenizer/registry.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/file_type.h"
#include "serialize/io/memory_source.h"
#include "serialize/io/text.h"
#include "serialize/model/index.h"
#include "serialize/model/model_files.h"
#include "text/tokenizer/import/file_names.h"
#include "text/tokenizer/import/importers.h"
#include "text/tokenizer/models/sentencepiece_file.h"

namespace loadcombine::text {
namespace {

namespace fs = std::filesystem;

// Reads the other files in a tokenizer file's folder, if it has one.
class SiblingFiles {
 public:
  SiblingFiles(std::optional<fs::path> folder, const Limits& limits)
      : folder_(std::move(folder)), limits_(limits) {}

  // Returns `parse(content)` if the file exists. Errors name the file.
  template <typename Parse>
  auto Read(const char* name, Parse parse) const -> std::optional<decltype(parse(std::string()))> {
    if (!folder_ || !PathExists(*folder_ / name)) return std::nullopt;
    const std::string text = ReadFileContent(*folder_ / name, limits_);
    return WithContext(Cat(name, " beside it"), [&] { return parse(text); });
  }

  Config ReadConfig() const {
    const auto json = [this](const char* name) {
      return Read(name, [](const std::string& text) { return JsonValue::Parse(text, "this"); })
          .value_or(JsonValue());
    };
    const auto [tokenizer, special_tokens, added_tokens, model] = kTokenizerConfigNames;
    return {json(tokenizer), json(special_tokens), json(added_tokens), json(model)};
  }

 private:
  std::optional<fs::path> folder_;
  const Limits& limits_;
};

Definition FromJsonText(const std::string& text, const SiblingFiles& siblings,
                        const ImportRequest& request) {
  const Limits& limits = request.options.limits;
  const JsonValue file = JsonValue::Parse(text, "this");
  if (file["[UNK]"].is_null()) request.RejectLowercaseOption();
  if (file["model"].is_object()) return FromTokenizerJson(file, siblings.ReadConfig(), limits);
  const Vocab vocab = OrThrow(ParseVocabText(text, /*must_be_json=*/true, limits));
  const auto merges = siblings.Read("merges.txt", [](const std::string& each) { return each; });
  if (merges) return FromVocabAndMerges(vocab, *merges, siblings.ReadConfig(), limits);
  if (vocab.Find("[UNK]")) return FromWordPieces(vocab, siblings.ReadConfig(), request.options);
  Throw(Missing("this vocabulary needs its merges.txt beside it"));
}

Definition FromMergesText(const std::string& text, const SiblingFiles& siblings,
                          const Limits& limits) {
  if (IsClipMerges(text)) return FromClipMerges(text, limits);
  const std::optional<Vocab> vocab = siblings.Read("vocab.json", [&](const std::string& each) {
    return OrThrow(ParseVocabText(each, /*must_be_json=*/true, limits));
  });
  if (!vocab) Throw(Missing("these merges need their vocab.json beside them"));
  return FromVocabAndMerges(*vocab, text, siblings.ReadConfig(), limits);
}

Definition FromVocabLines(std::string_view text, const SiblingFiles& siblings,
                          const TokenizerOptions& options) {
  std::string trimmed;
  for (const std::string_view line : TrimmedLinesOf(text, options.limits))
    trimmed.append(line).append("\n");
  const Vocab vocab = OrThrow(ParseVocabText(trimmed, /*must_be_json=*/false, options.limits));
  return FromWordPieces(vocab, siblings.ReadConfig(), options);
}

bool HasTiktokenName(const fs::path& path) {
  return path.extension() == ".tiktoken" || path.filename() == "tiktoken.model";
}

// Recognises a tokenizer file by its content, and imports it. Returns nullopt for any other file,
// which may be a model. With a `path`, the files beside it are read too.
std::optional<Imported> FromTokenizerFile(const std::shared_ptr<ByteSource>& file,
                                          const std::optional<fs::path>& path,
                                          const ImportRequest& request) {
  const Limits& limits = request.options.limits;
  const std::shared_ptr<ByteSource> content = OrThrow(GunzipIfPacked(file, limits));
  const std::string head = OrThrow(HeadOf(*content));
  const fs::path suffix = path.value_or("").extension();
  const bool is_sentencepiece = SentencePieceFile::Sniff(head);
  const bool is_text = head.find('\0') == head.npos || suffix == ".txt";
  if (!is_sentencepiece && (!is_text || ProgramFormatOf(head))) return std::nullopt;

  const std::string text = OrThrow(ReadWhole(content, limits));
  const bool is_merges = IsClipMerges(text) || TrimStart(head).starts_with("#version") ||
                         path.value_or("").filename() == "merges.txt";
  const bool is_tiktoken =
      !is_sentencepiece && (StartsLikeTiktoken(head) || HasTiktokenName(path.value_or("")));
  const SiblingFiles siblings(path ? std::optional(path->parent_path()) : std::nullopt, limits);
  const auto import = [&] {
    request.RejectVocabularyOption();
    if (is_sentencepiece || is_merges || is_tiktoken) request.RejectLowercaseOption();
    if (is_tiktoken) return FromTiktoken(text, siblings.ReadConfig(), request.options);
    request.RejectTiktokenOption();
    if (is_sentencepiece)
      return FromSentencePiece(text, siblings.ReadConfig(), request.is_for_llama, limits);
    if (suffix == ".json" || IsJsonObject(head)) return FromJsonText(text, siblings, request);
    if (is_merges) return FromMergesText(text, siblings, limits);
    return FromVocabLines(text, siblings, request.options);
  };
  return Imported{file->name(), WithContext(file->name(), import)};
}

Imported FromFolder(const fs::path& folder, const ImportRequest& request) {
  for (const std::string& name : TokenizerFileNames(request.is_for_llama)) {
    if (PathExists(folder / name)) return Import(folder / name, request);
  }

  const absl::StatusOr<Model> model = OpenModel(folder, {.limits = request.options.limits});
  if (absl::IsResourceExhausted(model.status()) || model.ok())
    return Import(OrThrow(model), request);

  // A tiktoken file is usually named after its encoding.
  const absl::StatusOr<std::vector<std::string>> names = LocalFiles().List(folder);
  OrThrow(Annotate(Printable(StringOf(folder)), names.status()));
  std::vector<fs::path> found;
  for (const std::string& name : *names) {
    if (HasTiktokenName(name)) found.push_back(folder / name);
  }
  std::ranges::sort(found);
  if (found.size() == 1) return Import(found[0], request);
  if (found.size() > 1)
    ThrowInvalid(Printable(StringOf(folder)), ": name one of its tokenizers: ", ListOf(found));
  Throw(Missing(Printable(StringOf(folder)),
                ": this folder has no tokenizer.json, vocab.txt, vocab.json, tokenizer.model or "
                "other tokenizer file"));
}

// The files that a snapshot lacks, and that would be read instead of its tokenizer file or with it.
struct UnfetchedFiles {
  std::string read;  // Empty if no tokenizer file is cached.
  std::vector<std::string> preferred;
  std::vector<std::string> configs;
};

UnfetchedFiles FindUnfetched(const HubCacheEntry& entry, const SnapshotFolder& folder,
                             const ImportRequest& request) {
  std::vector<std::string> names = TokenizerFileNames(request.is_for_llama);
  UnfetchedFiles files;
  if (entry.is_folder) {
    const auto cached = std::ranges::find_if(
        names, [&](const std::string& name) { return PathExists(entry.path / name); });
    if (cached == names.end()) return files;
    files = {*cached, OrThrow(folder.Unfetched({names.begin(), cached})), {}};
  } else {
    files.read = StringOf(entry.path.filename());
    if (files.read != "merges.txt" && std::ranges::count(names, files.read) == 0) return files;
  }

  // Of the configs, a tokenizer.json needs only tokenizer_config.json and special_tokens_map.json.
  // Newer repositories lack the second, so it counts only if the repository's files are listed.
  std::size_t configs = kTokenizerConfigNames.size();
  if (files.read == "tokenizer.json") configs = folder.listing() ? 2 : 1;
  files.configs = OrThrow(
      folder.Unfetched({kTokenizerConfigNames.begin(), kTokenizerConfigNames.begin() + configs}));
  return files;
}

Imported FromSnapshot(const HubCacheEntry& entry, const ImportRequest& request) {
  const SnapshotFolder folder = OrThrow(SnapshotFolder::Of(entry));
  auto [read, unfetched, configs] = FindUnfetched(entry, folder, request);
  const bool lacks_preferred = !unfetched.empty();
  unfetched.insert(unfetched.end(), configs.begin(), configs.end());
  if (lacks_preferred && request.is_for_llama && !read.ends_with(".model"))
    Throw(Missing(folder.DescribeUnfetched(unfetched)));

  try {
    Imported imported = Import(entry.path, request);
    if (!unfetched.empty()) {
      imported.definition.Warn(Cat(folder.DescribeUnfetched(unfetched), ", so ", Printable(read),
                                   " is read; ", DownloadAdvice(entry.name)));
    }
    return imported;
  } catch (const StatusError& error) {
    if (!lacks_preferred || ErrorKindOf(error.status()) != ErrorKind::kUnsupported) throw;
    Throw(Missing(error.status().message(), "; ", folder.DescribeUnfetched(unfetched)));
  }
}

Imported FromHubCache(const HubName& name, const ImportRequest& request) {
  const HubCacheEntry entry = OrThrow(FindInHubCache(name));
  try {
    return FromSnapshot(entry, request);
  } catch (const StatusError& error) {
    Throw(WithDownloadAdvice(name, error.status()));
  }
}

// The registry's YAML settings, which in turn name a tokenizer.
Imported FromSettingsFile(const fs::path& path, const ImportRequest& request) {
  const std::string name = Printable(StringOf(path));
  WithContext(name, [&] {
    request.RejectLowercaseOption();
    request.RejectVocabularyOption();
    request.RejectTiktokenOption();
  });
  const TokenizerSettings settings = OrThrow(TokenizerSettings::Read(path, request.options.limits));
  const std::shared_ptr<TextEncoder> built =
      WithContext(name, [&] { return OrThrow(TokenizerRegistry().Build(settings)); });
  Imported imported{name, TokenizerAccess::DefinitionOf(dynamic_cast<Tokenizer&>(*built))};
  if (const auto* conditioner = dynamic_cast<Conditioner*>(built.get());
      conditioner != nullptr && conditioner->lacks_pinyin_tables())
    imported.definition.Warn(
        Cat(name, " gives no PINYIN, so a text with Han characters will be an error"));
  return imported;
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
    ThrowMismatched(
        "it holds no tokenizer and no vocabulary; `loadcombine convert --tokenizer` adds one");
  if (chosen.size() != 1) ThrowInvalid("choose one of its vocabularies: ", keys);
  return *chosen[0];
}

}  // namespace

Imported Import(const Model& model, const ImportRequest& request) {
  Model seekable = model;
  const std::vector<Record> records = OrThrow(ListRecords(seekable)).records;
  const std::string name = model.parts.empty() ? "the model" : model.parts[0].source->name();
  WithContext(name, [&] { request.RejectTiktokenOption(); });
  if (!request.options.vocabulary) {
    if (std::optional<Definition> stored = Definition::Unpack(records, name, model.limits)) {
      WithContext(name, [&] { request.RejectLowercaseOption(); });
      return {name, *std::move(stored)};
    }
  }

  const Record record =
      WithContext(name, [&] { return ChooseVocabulary(records, request.options.vocabulary); });
  const Loaded loaded =
      OrThrow(LoadRecords({record}, {.vocab_mode = VocabMode::kByteExact}, model.limits));
  return {name, WithContext(Describe(record), [&] {
            return FromWordPieces(std::get<Vocab>(loaded.values[0]), {}, request.options);
          })};
}

Imported Import(const std::shared_ptr<ByteSource>& source, const ImportRequest& request) {
  if (source == nullptr) ThrowInvalid("the source is null");
  const std::shared_ptr<ByteSource> file = OrThrow(Seekable(source, request.options.limits));
  if (std::optional<Imported> imported = FromTokenizerFile(file, std::nullopt, request))
    return *std::move(imported);
  return Import(OrThrow(OpenAnyModel(file, {.limits = request.options.limits})), request);
}

Imported Import(const fs::path& path, const ImportRequest& request) {
  const FileTree::Kind kind = OrThrow(LocalFiles().KindOf(path));
  if (kind == FileTree::Kind::kFolder) return FromFolder(path, request);
  if (kind == FileTree::Kind::kOther) return Import(OrThrow(LocalFiles().Open(path)), request);
  if (kind == FileTree::Kind::kFile) {
    if (IsSettingsPath(path)) return FromSettingsFile(path, request);
    if (std::optional<Imported> imported =
            FromTokenizerFile(OrThrow(OpenFile(path)), path, request))
      return *std::move(imported);
  }

  // A path that is neither a file nor a model's prefix may be a name in the hub's cache.
  const OpenOptions opening{.limits = request.options.limits};
  const std::optional<HubName> name =
      kind == FileTree::Kind::kAbsent ? ParseHubName(StringOf(path)) : std::nullopt;
  if (name && IsMissing(OpenModel(path, opening).status())) {
    if (StringOf(path).starts_with("hf:")) return FromHubCache(*name, request);
    return WithContext(Cat(Printable(StringOf(path)), ": there is no such file; as a hub name"),
                       [&] { return FromHubCache(*name, request); });
  }
  return Import(OrThrow(OpenAnyModel(path, opening)), request);
}

void ImportRequest::RejectLowercaseOption() const {
  if (options.lowercase)
    ThrowInvalid(
        "this has its own rules for case; lowercase and --cased are for a bare WordPiece "
        "vocabulary");
}

void ImportRequest::RejectVocabularyOption() const {
  if (options.vocabulary)
    ThrowInvalid("this is not a model, so it has no vocabulary records to choose from");
}

void ImportRequest::RejectTiktokenOption() const {
  if (options.tiktoken)
    ThrowInvalid(
        "this is not a tiktoken file, which has a token in base64 and its rank on each line, so no "
        "encoding can be chosen for it");
}

bool PathExists(const std::filesystem::path& path) {
  return OrThrow(LocalFiles().KindOf(path)) != FileTree::Kind::kAbsent;
}

std::string ReadFileContent(const std::filesystem::path& path, const Limits& limits) {
  return OrThrow(ReadWhole(OrThrow(OpenFile(path)), limits));
}

bool IsSettingsPath(const std::filesystem::path& path) {
  const std::string suffix = absl::AsciiStrToLower(StringOf(path.extension()));
  return suffix == ".yaml" || suffix == ".yml";
}

}  // namespace loadcombine::text
