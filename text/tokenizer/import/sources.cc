#include "text/tokenizer/import/sources.h"

#include "convert/open/hub.h"
#include "convert/transform/reindex.h"
#include "loadcombine/convert/open.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/memory_source.h"
#include "text/tokenizer/import/importers.h"
#include "text/tokenizer/import/own_files.h"
#include "text/tokenizer/import/settings_file.h"

namespace loadcombine::text {
namespace {

namespace fs = std::filesystem;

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

Found FindDefinition(const Model& model, const Wanted& wanted) {
  const Model indexed = OrRefuse(Indexed(model));
  const std::vector<Record>& records = indexed.index->records;
  const std::string name = model.parts.empty() ? "the model" : model.parts[0].source->name();
  if (!wanted.options.vocabulary) {
    if (std::optional<Definition> stored = Definition::Unpack(records, name, model.limits)) {
      Concerning(name, [&] { wanted.RefuseLowercase(); });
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

Found FindDefinition(const std::shared_ptr<ByteSource>& source, const Wanted& wanted) {
  if (source == nullptr) Refuse("the source is null");
  const std::shared_ptr<ByteSource> file = OrRefuse(Seekable(source, wanted.options.limits));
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

}  // namespace loadcombine::text
