// Imports a bare WordPiece vocabulary: vocab.txt, or a Paddle record.
#include "loadcombine/vocab/unicode.h"
#include "text/characters.h"
#include "text/tokenizer/import/importers.h"

namespace loadcombine::text {
namespace {

// What a vocabulary reveals about the normalisation that it was trained with.
struct Traits {
  std::size_t capitalised = 0;
  // Paddle puts keys in NFD, so a vocabulary that it has saved again has "e" and a mark for "é".
  bool is_decomposed = false;
};

Traits TraitsOf(const Vocab& vocab) {
  const Properties properties;
  std::size_t capitalised = 0, composed = 0, decomposed = 0;
  for (const auto& [token, id] : vocab) {
    if (token.empty() || token[0] == '[' || token[0] == '<') continue;
    capitalised += (properties(token[0]) & kHasLowercase) != 0 ? 1 : 0;
    for (std::size_t i = 0; i < token.size(); ++i) {
      composed += (properties(token[i]) & kNotNfd) != 0 ? 1 : 0;
      decomposed +=
          i > 0 && token[i - 1] != '#' && (properties(token[i]) & kComposesBackward) != 0 ? 1 : 0;
    }
  }
  return {capitalised, composed == 0 && decomposed > 0};
}

// A cased vocabulary has thousands of capitals. A few were probably added to an uncased one.
bool ShouldLowercase(const Traits& traits, const Config& config, Definition& definition) {
  const JsonValue stated = config.tokenizer["do_lower_case"];
  const bool seems_uncased = traits.capitalised * 100 <= definition.lexicon().size();
  if (stated.is_null() && seems_uncased && traits.capitalised > 0) {
    definition.Warn(Cat("texts are lowercased, since capitals start only ", traits.capitalised,
                        " of its tokens; --cased or lowercase=False overrules that"));
  }
  return stated.Bool(seems_uncased);
}

// Embedding tables are often rounded up a little.
void WarnIfShort(const Config& config, Definition& definition) {
  constexpr std::int32_t kMaxSpareRows = 256;
  const std::int32_t rows = config.model["vocab_size"].Count(0);
  if (rows - kMaxSpareRows <= definition.next_id()) return;
  definition.Warn(Cat("the vocabulary has ", definition.next_id(), " tokens, and config.json says ",
                      rows, "; it may be cut short"));
}

}  // namespace

Definition FromWordPieces(const Vocab& vocab, const Config& config,
                          const TokenizerOptions& options) {
  config.StatedFamily({Family::kBert});  // Throws if the config states another family.
  const std::string unknown = config.TokenFor("unk_token").value_or("[UNK]");
  if (!vocab.Find(unknown)) {
    ThrowMalformed("there is no ", Printable(unknown),
                   " in it, so this is not a WordPiece vocabulary or any other tokenizer file");
  }
  Definition definition = DefinitionFromVocab(vocab, options.limits);
  AddSpecialTokens({"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"}, definition);
  config.AddTokensTo(definition);
  config.ApplyRoles(definition);
  WarnIfShort(config, definition);

  const Traits traits = TraitsOf(vocab);
  const bool lowercase =
      options.lowercase ? *options.lowercase : ShouldLowercase(traits, config, definition);
  const bool strips_accents = config.tokenizer["strip_accents"].Bool(lowercase);
  std::vector<Json> normalizers = {
      Json::Object({{"type", std::string_view("BertNormalizer")},
                    {"lowercase", Json::Bool(lowercase)},
                    {"strip_accents", Json::Bool(strips_accents)},
                    {"handle_chinese_chars",
                     Json::Bool(config.tokenizer["tokenize_chinese_chars"].Bool(true))}})};
  if (traits.is_decomposed && !strips_accents)
    normalizers.push_back(Json::Verbatim(R"({"type": "NFD"})"));
  SetFromJson(
      Cat(R"({"normalizer": {"type": "Sequence", "normalizers": )", Json(normalizers).text(),
          R"(}, "pre_tokenizer": {"type": "BertPreTokenizer"},
                        "decoder": {"type": "WordPiece"},
                        "model": {"type": "WordPiece", "unk_token": )",
          Json(std::string_view(unknown)).text(), "}}"),
      definition);
  definition.Set("post_processor",
                 MakeProcessing("BertProcessing", config.TokenFor("cls_token").value_or("[CLS]"),
                                config.TokenFor("sep_token").value_or("[SEP]"), definition));
  return definition;
}

}  // namespace loadcombine::text
