// Tagger's public methods: loading, and batching around Network.
#include "loadcombine/tagger/tagger.h"

#include "loadcombine/convert/open.h"
#include "serialize/format/block_sums.h"
#include "serialize/model/index.h"
#include "text/json_value.h"
#include "text/tagger/export/pack_check.h"
#include "text/tagger/network.h"
#include "text/text_input.h"
#include "vocab/utf8.h"

namespace loadcombine {
namespace {

// A task is some hundreds of words, and takes a few milliseconds.
constexpr TaskSizes kTaggingSizes = {.task_bytes = 8 << 10, .thread_bytes = 4 << 10};

using WordList = std::vector<std::string_view>;

// `split(i, tagged)` returns the words of text i, and appends their ranges to `tagged`.
std::vector<Tagged> TagAll(
    const tagging::Network& network, std::size_t count, std::size_t threads,
    absl::FunctionRef<std::size_t(std::size_t)> bytes_of,
    absl::FunctionRef<WordList(std::size_t, std::vector<TaggedWord>&)> split) {
  std::vector<Tagged> results(count);
  ForEachChunk(count, bytes_of, kTaggingSizes, threads, [&](std::size_t begin, std::size_t end) {
    std::vector<tagging::Input> inputs;
    for (std::size_t i = begin; i < end; ++i)
      WithTextIndex(i, [&] { network.AddSentence(split(i, results[i].words), inputs); });
    network.Label(inputs, std::span(results).subspan(begin, end - begin));
  });
  return results;
}

WordList Split(std::string_view text, std::vector<TaggedWord>& tagged) {
  WordList words;
  for (const TextRange& range : OrThrow(SplitWords(text))) {
    words.push_back(range.In(text));
    tagged.push_back({range});
  }
  return words;
}

// Gives the words the ranges that they would have with one space between them.
void AssignRanges(const WordList& words, std::vector<TaggedWord>& tagged) {
  TextRange range;
  for (const std::string_view word : words) {
    if (word.empty()) ThrowInvalid("word ", tagged.size(), " is empty");
    CheckText(word);
    range.end = range.begin + word.size();
    range.stop = range.start + CountCharacters(word);
    if (range.end > kMaxTextBytes) ThrowInvalid("the words are longer than 1 GiB");
    tagged.push_back({range});
    range = {.begin = range.end + 1, .start = range.stop + 1};
  }
}

}  // namespace

std::string_view NameOf(TaggerKind kind) {
  constexpr auto kNames = std::to_array<std::string_view>({"entities", "morphology", "syntax"});
  return kNames.at(static_cast<std::size_t>(kind));
}

std::vector<std::pair<std::string_view, std::string_view>> TaggedWord::FeatureList() const {
  std::vector<std::pair<std::string_view, std::string_view>> list;
  for (std::string_view rest = features(); !rest.empty();) {
    const std::string_view feature = rest.substr(0, rest.find('|')),
                           key = feature.substr(0, feature.find('='));
    list.emplace_back(key, feature.substr(std::min(feature.size(), key.size() + 1)));
    rest.remove_prefix(std::min(rest.size(), feature.size() + 1));
  }
  return list;
}

Tagger::Tagger(std::shared_ptr<const tagging::Network> network) : network_(std::move(network)) {}

absl::StatusOr<Tagger> Tagger::Load(const std::filesystem::path& path,
                                    const TaggerOptions& options) {
  return WithoutExceptions([&] {
    OrThrow(CheckNotATaggerPack(path, options.limits));
    return OrThrow(Load(OrThrow(OpenAnyModel(path, {.limits = options.limits})), options.mode));
  });
}

absl::StatusOr<Tagger> Tagger::Load(const Model& model, LoadMode mode) {
  return WithoutExceptions([&] {
    Model seekable = model;
    const RecordList stored = OrThrow(ListRecords(seekable));
    const std::string name = model.parts.empty() ? "the tagger" : model.parts[0].source->name();
    const auto entry = stored.metadata.find(tagging::kDescriptionKey);
    if (entry == stored.metadata.end())
      ThrowMismatched(name,
                      ": this is not an exported tagger; `loadcombine export-tagger` makes one");

    // Skip the word list: it is a fifth of the file, and only its trie is needed.
    std::vector<Record> needed = stored.records;
    const auto list = std::ranges::find(needed, tagging::kWordsRecord, KeyOf);
    if (list == needed.end())
      ThrowMalformed(name, ": the record ", tagging::kWordsRecord, " is missing");
    const Record words = *list;
    needed.erase(list);
    Bundle records = Bundle::Read(needed, "", mode, model.limits);

    return WithContext(name, [&] {
      const JsonValue description = JsonValue::Parse(entry->second, "its description");
      if (const JsonValue version = description["version"];
          version.Count() != tagging::kTaggerVersion)
        version.RejectUnsupported("is ", version.Count(), ", which needs a later release");
      const auto kind = static_cast<TaggerKind>(
          description["kind"].IndexIn({"entities", "morphology", "syntax"}));
      if (words.seal)
        Lexicon::CheckTrieMatches(records, tagging::kWordsRecord, words.seal->block_sums);
      return Tagger(std::make_shared<tagging::Network>(kind, description["encoder"].Items().size(),
                                                       words.tokens, std::move(records)));
    });
  });
}

TaggerKind Tagger::kind() const { return network_->kind(); }

absl::StatusOr<Tagged> Tagger::Tag(std::string_view text) const {
  return WithoutExceptions([&] {
    Tagged result;
    std::vector<tagging::Input> inputs;
    network_->AddSentence(Split(text, result.words), inputs);
    network_->Label(inputs, {&result, 1});
    return result;
  });
}

absl::StatusOr<std::vector<Tagged>> Tagger::TagBatch(std::span<const std::string_view> texts,
                                                     std::size_t threads) const {
  return WithoutExceptions([&] {
    return TagAll(
        *network_, texts.size(), threads, [&](std::size_t i) { return texts[i].size(); },
        [&](std::size_t i, auto& tagged) { return Split(texts[i], tagged); });
  });
}

absl::StatusOr<std::vector<Tagged>> Tagger::TagWords(std::span<const WordList> sentences,
                                                     std::size_t threads) const {
  constexpr std::size_t kTypicalWordBytes = 10;
  return WithoutExceptions([&] {
    return TagAll(
        *network_, sentences.size(), threads,
        [&](std::size_t i) { return sentences[i].size() * kTypicalWordBytes; },
        [&](std::size_t i, auto& tagged) {
          AssignRanges(sentences[i], tagged);
          return sentences[i];
        });
  });
}

}  // namespace loadcombine
