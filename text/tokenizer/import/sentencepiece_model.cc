// Imports a SentencePiece .model file, with the special tokens that its family adds.
#include "text/tokenizer/import/importers.h"
#include "text/tokenizer/models/sentencepiece_file.h"
#include "text/tokenizer/models/word_model.h"

namespace loadcombine::text {
namespace {

using Names = std::vector<std::string>;

// XLM-R keeps fairseq's first four ids, so the library's others move up by one.
std::vector<Vocab::Token> TokensOf(const SentencePieceFile& file, bool is_xlm_roberta) {
  std::vector<std::string_view> pieces = file.pieces;
  if (is_xlm_roberta && pieces.size() >= 3) {
    pieces.erase(pieces.begin(), pieces.begin() + 3);
    pieces.insert(pieces.begin(), {"<s>", "<pad>", "</s>", "<unk>"});
  }
  return EnumerateTokens(pieces);
}

// Both families pass the text between added tokens to SentencePiece unchanged.
void AddGemmaOrErnieRules(Family family, const Config& config, Definition& definition) {
  const bool is_gemma = family == Family::kGemma;
  if (is_gemma) {
    AddSpecialTokens({"<pad>", "<eos>", "<bos>", "<unk>"}, definition);
    if (config.tokenizer["padding_side"].is_null())
      definition.Set("padding_side", std::string_view("Left"));
  } else {
    AddSpecialTokens({"<unk>", "<s>", "</s>"}, definition);
    if (config.tokenizer["additional_special_tokens"].is_null() &&
        config.special_tokens["additional_special_tokens"].is_null())
      AddSpecialTokens({"<mask:1>", "<mask:7>"}, definition);
  }
  config.AddTokensTo(definition);
  config.ApplyRoles(definition);
  config.AddEnclosingTokens(definition, /*adds_start_by_default=*/is_gemma);

  if (config.tokenizer["tokenizer_class"].String("") == "Ernie4_5_Tokenizer") {
    definition.Warn(
        "no special token is put around a text, as in ERNIE 4.5's later files; the code of "
        "Ernie4_5_Tokenizer adds some unless it is called with add_special_tokens=False");
  }
}

void AddFamilyRules(Family family, const Config& config, Definition& definition) {
  if (family == Family::kGemma || family == Family::kErnie45)
    return AddGemmaOrErnieRules(family, config, definition);
  if (family != Family::kLlama) AddSpecialTokens({"<unk>", "<s>", "</s>", "<pad>"}, definition);
  if (family == Family::kXlmRoberta) {
    definition.Add({"<mask>"});
    definition.Set("post_processor", MakeProcessing("RobertaProcessing", "<s>", "</s>", definition,
                                                    {{"trim_offsets", Json::Bool(false)}}));
  } else if (family == Family::kT5) {
    for (int i = std::min(config.tokenizer["extra_ids"].Count(100), 1 << 16); i-- > 0;)
      definition.Add({Cat("<extra_id_", i, ">")});
    definition.Set("post_processor", MakeTemplate({}, {"</s>"}, definition));
  } else {
    SetLlamaTemplate(config.tokenizer["add_bos_token"].Bool(true),
                     config.tokenizer["add_eos_token"].Bool(false), definition);
    SetLegacySpacing(config.tokenizer["legacy"].Bool(true), definition);
    if (!config.tokenizer["add_prefix_space"].Bool(true))
      definition.Set("pre_tokenizer", Json::Null());
  }
  config.AddTokensTo(definition);
  config.ApplyRoles(definition);
}

}  // namespace

void SetLlamaTemplate(bool adds_start, bool adds_end, Definition& definition) {
  AddSpecialTokens({"<unk>", "<s>", "</s>"}, definition);
  definition.Set("post_processor", MakeTemplate(adds_start ? Names{"<s>"} : Names(),
                                                adds_end ? Names{"</s>"} : Names(), definition));
}

void SetLegacySpacing(bool is_legacy, Definition& definition) {
  if (!is_legacy &&
      SentencePieceFile(definition.records().Bytes(kSentencePieceRecord)).removes_extra_spaces)
    ThrowUnsupported("legacy spacing cannot be turned off for a model that removes extra spaces");
  SetFromJson(is_legacy ? R"({"model": {"type": "SentencePiece"}, "pre_tokenizer": null})"
                        : R"({"model": {"type": "SentencePiece", "dummy_prefix": false},
                              "pre_tokenizer": {"type": "DummyPrefix"}})",
              definition);
}

Definition FromSentencePiece(std::string_view bytes, const Config& config, bool is_llama,
                             const Limits& limits) {
  const SentencePieceFile file(bytes);
  std::optional<Family> family = config.StatedFamily(
      {Family::kLlama, Family::kT5, Family::kXlmRoberta, Family::kGemma, Family::kErnie45});
  if (is_llama && family.value_or(Family::kLlama) != Family::kLlama)
    ThrowMismatched(
        "the conditioner needs a Llama model, and the config beside this one says otherwise");
  if (is_llama) family = Family::kLlama;

  Definition definition =
      DefinitionFromVocab(TokensOf(file, family == Family::kXlmRoberta), limits);
  definition.records().PutBytes(kSentencePieceRecord, bytes);
  for (const auto& [role, token] : {std::pair("start", file.start),
                                    {"end", file.end},
                                    {"pad", file.pad},
                                    {"unknown", file.unknown}}) {
    if (token) definition.SetRole(role, *token);
  }
  SetLegacySpacing(true, definition);
  SetFromJson(Cat(R"({"decoder": {"type": "Sequence", "decoders": [
                      {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
                      {"type": "ByteFallback"}, {"type": "Fuse"},
                      {"type": "Strip", "content": " ", "stop": 0, "start": )",
                  file.adds_dummy_prefix ? 1 : 0, "}]}}"),
              definition);

  if (family) {
    AddFamilyRules(*family, config, definition);
  } else {
    definition.Warn(
        "no config.json or tokenizer_config.json beside this SentencePiece model tells its family, "
        "so ids are the library's own and no special token is added");
  }
  return definition;
}

}  // namespace loadcombine::text
