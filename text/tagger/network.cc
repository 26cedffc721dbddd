#include "text/tagger/network.h"

#include "text/characters.h"
#include "text/tagger/product/product.h"

namespace loadcombine::tagging {
namespace {

constexpr std::string_view kPadItem = "<pad>";

Labels LabelsIn(const Lexicon& names) {
  Labels labels{names.size()};
  for (std::int32_t id = 0; id < std::ssize(names); ++id) {
    const std::string_view name = names.TokenOf(id).value_or("");
    if (name.empty() || FindInvalidUtf8(name))
      ThrowMalformed("label ", id, " has no name in UTF-8");
    if (name == kPadItem && std::exchange(labels.pad, id))
      ThrowMalformed("two labels are ", kPadItem);
  }
  if (labels.count < (labels.pad ? 2 : 1)) ThrowMalformed("there is no label to choose");
  return labels;
}

std::int32_t UnknownWordIn(const Trie& words) {
  const std::optional<std::uint32_t> id = words.Find("<unk>");
  if (!id) ThrowMalformed("the vocabulary of words has no <unk>");
  return static_cast<std::int32_t>(*id);
}

// BIO decoding: B- opens a span, any I- extends an open one, and any other label closes it.
std::vector<Entity> EntitiesOf(std::span<const TaggedWord> words) {
  std::vector<Entity> entities;
  bool is_open = false;
  for (const TaggedWord& word : words) {
    if (word.label.starts_with("B-")) {
      entities.push_back({word.range, word.label.substr(2)});
      is_open = true;
    } else if (is_open && word.label.starts_with("I-")) {
      entities.back().range.end = word.range.end;
      entities.back().range.stop = word.range.stop;
    } else {
      is_open = false;
    }
  }
  return entities;
}

}  // namespace

Network::Network(TaggerKind kind, std::size_t layers, std::size_t words, Bundle records)
    : kind_(kind),
      weights_(std::move(records)),
      words_(weights_.records().GetTrie(Cat(kWordsRecord, "_trie"), words)),
      labels_(weights_.records(), kLabelsRecord),
      shapes_(Lexicon(weights_.records(), kShapesRecord)),
      unknown_word_(UnknownWordIn(words_)),
      encoder_(weights_, layers, words, shapes_.size()),
      head_(MakeHead(kind, weights_, encoder_.width(), LabelsIn(labels_))) {
  CheckForcedProduct();
}

std::int32_t Network::IdOfWord(std::string_view word, std::string& lowered) const {
  const Properties properties;
  lowered.clear();
  for (std::size_t at = 0; at < word.size();) {
    const Character c = CharacterAt(word, at);
    const Lowercased lower = (properties(c.point) & kHasLowercase) != 0
                                 ? LowercaseInContext(word, at)
                                 : Lowercased{c.point, false};
    AppendUtf8(lower.point, lowered);
    if (lower.has_dot) AppendUtf8(kCombiningDot, lowered);
    at += c.bytes;
  }
  return lowered == kPadItem
             ? unknown_word_
             : static_cast<std::int32_t>(words_.Find(lowered).value_or(unknown_word_));
}

void Network::AddSentence(std::span<const std::string_view> words,
                          std::vector<Input>& inputs) const {
  if (kind_ == TaggerKind::kSyntax && words.size() > kMostWordsForSyntax) {
    ThrowInvalid("it has ", words.size(), " words, and a sentence for syntax may have ",
                 kMostWordsForSyntax, "; give one sentence at a time");
  }
  std::string lowered;
  for (const std::string_view word : words)
    inputs.push_back({IdOfWord(word, lowered), shapes_.IdOf(word)});
  if (!words.empty()) inputs.resize(inputs.size() + encoder_.gap());
}

void Network::Label(std::span<const Input> inputs, std::span<Tagged> results) const {
  if (inputs.empty()) return;
  const Matrix features = encoder_(inputs.first(inputs.size() - encoder_.gap()));
  Eigen::Index row = 0;
  for (Tagged& result : results) {
    const auto count = static_cast<Eigen::Index>(result.words.size());
    if (count == 0) continue;
    const std::vector<Prediction> predictions =
        head_->Predict(Rows(features.row(row).data(), count, features.cols()));
    for (Eigen::Index i = 0; i < count; ++i) {
      result.words[i].label = labels_.TokenOf(predictions[i].label).value_or("");
      result.words[i].head = predictions[i].head;
    }
    if (kind_ == TaggerKind::kEntities) result.entities = EntitiesOf(result.words);
    row += count + static_cast<Eigen::Index>(encoder_.gap());
  }
}

}  // namespace loadcombine::tagging
