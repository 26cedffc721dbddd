#include "text/tokenizer/import/sources.h"

#include "convert/open/hub.h"
#include "loadcombine/convert/open.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/memory_source.h"
#include "serialize/model/index.h"
#include "text/tokenizer/import/file_names.h"
#include "text/tokenizer/import/importers.h"
#include "text/tokenizer/import/own_files.h"
#include "text/tokenizer/import/settings_file.h"

namespace loadcombine::text {
namespace {

namespace fs = std::filesystem;

Found FromFolder(const fs::path& folder, const Wanted& wanted) {
  std::vector<const char*> names = {"tokenizer.json", "vocab.txt", "vocab.json"};
  names.insert(wanted.is_for_llama ? names.begin() : names.end(), kSentencePieceFileNames.begin(),
               kSentencePieceFileNames.end());
  names.push_back("bpe_simple_vocab_16e6.txt.gz");
  for (const char* name : names) {
    if (IsThere(folder / name)) return FindDefinition(folder / name, wanted);
  }
  const absl::StatusOr<Model> model = OpenModel(folder, {.limits = wanted.options.limits});
  if (absl::IsResourceExhausted(model.status()) || model.ok())
    return FindDefinition(OrThrow(model), wanted);
  RefuseAsAbsent(Cat(Printable(folder.native()),
                     ": this folder has no tokenizer.json, vocab.txt, vocab.json, tokenizer.model "
                     "or other tokenizer file"));
}

Found FromHubCache(const HubName& name, const Wanted& wanted) {
  const fs::path path = OrThrow(FindInHubCache(name));
  try {
    return FindDefinition(path, wanted);
  } catch (const StatusError& error) {
    if (!IsMissing(error.status())) throw;
    RefuseAsAbsent(
        Cat(error.status().message(), "; to download the rest, run `", DownloadCommand(name), "`"));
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
    ThrowInvalid(
        "it holds no tokenizer and no vocabulary; `loadcombine convert --tokenizer` adds one");
  if (chosen.size() != 1) ThrowInvalid("choose one of its vocabularies: ", keys);
  return *chosen[0];
}

}  // namespace

Found FindDefinition(const Model& model, const Wanted& wanted) {
  Model seekable = model;
  const std::vector<Record> records = OrThrow(ListRecords(seekable)).records;
  const std::string name = model.parts.empty() ? "the model" : model.parts[0].source->name();
  if (!wanted.options.vocabulary) {
    if (std::optional<Definition> stored = Definition::Unpack(records, name, model.limits)) {
      WithContext(name, [&] { wanted.RefuseLowercase(); });
      return {name, *std::move(stored)};
    }
  }
  const Record record =
      WithContext(name, [&] { return ChooseVocabulary(records, wanted.options.vocabulary); });
  const Loaded loaded =
      OrThrow(LoadRecords({record}, {.vocab_mode = VocabMode::kByteExact}, model.limits));
  return {name, WithContext(Describe(record), [&] {
            return FromWordPieces(std::get<Vocab>(loaded.values[0]), {}, wanted.options);
          })};
}

Found FindDefinition(const std::shared_ptr<ByteSource>& source, const Wanted& wanted) {
  if (source == nullptr) ThrowInvalid("the source is null");
  const std::shared_ptr<ByteSource> file = OrThrow(Seekable(source, wanted.options.limits));
  if (std::optional<Found> found = FromOwnFile(file, std::nullopt, wanted))
    return *std::move(found);
  return FindDefinition(OrThrow(OpenAnyModel(file, {.limits = wanted.options.limits})), wanted);
}

Found FindDefinition(const fs::path& path, const Wanted& wanted) {
  const FileTree::Kind kind = OrThrow(LocalFiles().KindOf(path));
  if (kind == FileTree::Kind::kFolder) return FromFolder(path, wanted);
  if (kind == FileTree::Kind::kOther)
    return FindDefinition(OrThrow(LocalFiles().Open(path)), wanted);
  if (kind == FileTree::Kind::kFile) {
    if (NamesSettings(path)) return FromSettingsFile(path, wanted);
    if (std::optional<Found> found = FromOwnFile(OrThrow(OpenFile(path)), path, wanted))
      return *std::move(found);
  }
  const OpenOptions opening{.limits = wanted.options.limits};
  const std::optional<HubName> name =
      kind == FileTree::Kind::kAbsent ? ParseHubName(path.native()) : std::nullopt;
  if (name && IsMissing(OpenModel(path, opening).status())) {
    if (path.native().starts_with("hf:")) return FromHubCache(*name, wanted);
    return WithContext(Cat(Printable(path.native()), ": there is no such file; as a hub name"),
                       [&] { return FromHubCache(*name, wanted); });
  }
  return FindDefinition(OrThrow(OpenAnyModel(path, opening)), wanted);
}

}  // namespace loadcombine::text
