// What several importers build a definition with.
#pragma once

#include "text/tokenizer/definition.h"

namespace loadcombine::text {

// The lines of a vocabulary or of merges, without blanks at their ends. No word has a blank, so a
// token that ends with one could never match. `tokenizers` trims them too.
std::vector<std::string_view> TrimmedLinesOf(std::string_view text, const Limits& limits);

// Borrows the tokens, and gives each its position as its id.
template <typename Strings>
std::vector<Vocab::Token> NumberedInOrder(const Strings& spellings) {
  std::vector<Vocab::Token> tokens;
  for (const auto& spelling : spellings)
    tokens.push_back({spelling, static_cast<std::int32_t>(tokens.size())});
  return tokens;
}

// One that has only its lexicon so far. `vocabulary` is what Lexicon::Put takes.
template <typename Vocabulary>
Definition DefinitionOver(const Vocabulary& vocabulary, const Limits& limits) {
  Bundle records;
  Lexicon::Put(vocabulary, kVocabRecord, limits, records);
  return Definition(std::move(records));
}

// The ids of a merge's two tokens and of the one that they make.
class MergeRows {
 public:
  MergeRows(const Lexicon& lexicon, std::string_view subword_prefix)
      : lexicon_(lexicon), prefix_bytes_(subword_prefix.size()) {}

  // Each gives what is wrong with the merge, if anything.
  std::optional<std::string> Add(std::string_view left, std::string_view right);
  std::optional<std::string> Add(std::string_view both);

  void PutIn(Bundle& records) const;

 private:
  const Lexicon& lexicon_;
  std::size_t prefix_bytes_;
  std::vector<std::int32_t> rows_;
  std::string joined_;
};

// A BertProcessing or RobertaProcessing with these two tokens.
Json ProcessingOf(std::string_view type, const std::string& cls, const std::string& sep,
                  const Definition& definition, Json::Members more = {});

// Those that are in the vocabulary become special tokens, unless they have been added already.
void AddUsualTokens(std::initializer_list<const char*> tokens, Definition& definition);

// Sets each member of a JSON object.
void SetFromText(std::string_view json, Definition& definition);

}  // namespace loadcombine::text
