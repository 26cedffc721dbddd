// Imports BPE merge lists: with a vocab.json as in GPT-2, or alone as in OpenCLIP.
#include "text/text_input.h"
#include "text/tokenizer/import/importers.h"
#include "text/tokenizer/import/tiktoken_encodings.h"
#include "text/tokenizer/models/word_model.h"
#include "text/tokenizer/steps/byte_level.h"

namespace loadcombine::text {
namespace {

constexpr std::size_t kClipMerges = 48894;
constexpr std::string_view kWordEnd = "</w>";

void PutMergeLines(std::span<const std::string_view> lines, Definition& definition) {
  MergeRows rows(definition.lexicon(), "");
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].empty() || (i == 0 && lines[i].find("#version") != std::string_view::npos))
      continue;
    if (const auto problem = rows.Add(lines[i]))
      ThrowMalformed("line ", i + 1, " of the merges ", *problem);
  }
  rows.WriteTo(definition.records());
}

// Every token of several characters comes from a merge, so a truncated list can be detected.
void WarnAboutMissingMerges(Family family, Definition& definition) {
  // The byte tokens, and a few spare tokens such as RoBERTa's four.
  const std::size_t other_tokens = (family == Family::kClip ? 2 * 256 : 256) + 4;
  const std::size_t merges = definition.records().Values<std::int32_t>(kMergesRecord).size() / 3;
  const std::size_t tokens = definition.lexicon().size();
  if (merges + definition.added_tokens().size() + other_tokens >= tokens) return;
  definition.Warn(Cat("there are only ", Counted(merges, "merge"), " for ", tokens,
                      " tokens; merges.txt may be cut short"));
}

void SetClipRules(ClipRules rules, Definition& definition) {
  const bool is_hub = rules == ClipRules::kHub;
  const std::string start = is_hub ? "<|startoftext|>" : "<start_of_text>";
  const std::string end = is_hub ? "<|endoftext|>" : "<end_of_text>";
  definition.Add({.content = start, .normalized = is_hub, .whole_word = !is_hub});
  definition.Add({.content = end, .whole_word = !is_hub});
  definition.SetRole("start", start);
  definition.SetRole("end", end);
  definition.SetRole("pad", is_hub ? end : "!");

  // OpenCLIP's pattern ignores case, and U+0345 then matches none of its alternatives.
  const std::string_view pattern =
      is_hub
          ? R"(<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+)"
          : R"((?i:<start_of_text>|<end_of_text>|'s|'t|'re|'ve|'m|'ll|'d)|\p{L}+|\p{N}|[^\s\p{L}\p{N}\u0345]+)";
  SetFromJson(Cat(R"({
    "model": {"type": "BPE", "end_of_word_suffix": "</w>"},
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
      {"type": "Split", "behavior": "Removed", "invert": true, "pattern": {"Regex": )",
                  Json(pattern).text(), is_hub ? "" : R"(, "latest_unicode": true)", R"(}},
      {"type": "ByteLevel", "add_prefix_space": false, "use_regex": )",
                  is_hub ? "true" : "false", R"(}]},
    "decoder": {"type": "Sequence", "decoders": [
      {"type": "ByteLevel"},
      {"type": "Replace", "pattern": {"String": "</w>"}, "content": " "},
      {"type": "Strip", "content": " ", "start": 0, "stop": 1}]}})"),
              definition);
  SetFromJson(is_hub ? R"({"normalizer": {"type": "Sequence", "normalizers": [
                            {"type": "NFC"},
                            {"type": "Replace", "pattern": {"Regex": "\\s+"}, "content": " "},
                            {"type": "Lowercase"}]}})"
                     : R"({"cleaning": "lower", "normalizer": {"type": "Lowercase"}})",
              definition);
  definition.Set("post_processor", MakeProcessing("RobertaProcessing", start, end, definition,
                                                  {{"trim_offsets", Json::Bool(false)}}));
}

// Since Qwen3.5 a combining mark stays in its word, though its config still names Qwen2's class.
std::string_view QwenPatternFor(const Config& config) {
  constexpr std::string_view kWithMarks =
      R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
      R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  const bool keeps_marks = config.model["model_type"].String("").starts_with("qwen3_5") ||
                           config.tokenizer["tokenizer_class"].String("").starts_with("Qwen3_5");
  return config.Pattern().value_or(keeps_marks ? kWithMarks : kQwenPattern);
}

// Call this after adding the config's tokens, whose ids are fixed.
void SetQwen2Rules(const Config& config, Definition& definition) {
  constexpr const char* kEnd = "<|endoftext|>";
  SetFromJson(R"({"model": {"type": "BPE"}, "normalizer": {"type": "NFC"}})", definition);
  SetByteLevelPattern(QwenPatternFor(config), config.tokenizer["add_prefix_space"].Bool(false),
                      definition);
  if (!definition.IsAdded(kEnd)) definition.Add({kEnd});
  definition.SetRole("pad", kEnd);
}

Family FamilyByContent(const Vocab& vocab) {
  if (vocab.Find("<|startoftext|>") && vocab.Find("a</w>")) return Family::kClip;
  if (vocab.Find("<s>") && vocab.Find("</s>")) return Family::kRoberta;
  return vocab.size() == kQwenRanks ? Family::kQwen2 : Family::kGpt2;
}

}  // namespace

Definition FromVocabAndMerges(const Vocab& vocab, std::string_view merges, const Config& config,
                              const Limits& limits) {
  WithContext("merges.txt", [&] { CheckNotAFailedDownload(merges); });
  const std::optional<Family> stated =
      config.StatedFamily({Family::kGpt2, Family::kRoberta, Family::kClip, Family::kQwen2});
  const Family family = stated.value_or(FamilyByContent(vocab));
  if (!vocab.Find("Ġ"))
    ThrowUnsupported(
        "this vocabulary is not byte-level, so its rules are not known; use a tokenizer.json");
  Definition definition = DefinitionFromVocab(vocab, limits);
  PutMergeLines(TrimmedLinesOf(merges, limits), definition);

  if (family == Family::kClip) {
    SetClipRules(ClipRules::kHub, definition);
  } else if (family != Family::kQwen2) {
    for (const std::string token : {"<s>", "<pad>", "</s>", "<unk>", "<mask>", "<|endoftext|>"}) {
      if (definition.IdOf(token) && (family == Family::kGpt2) == (token == "<|endoftext|>"))
        definition.Add({.content = token, .normalized = true, .lstrip = token == "<mask>"});
    }
    const Json adds_space = Json::Bool(config.tokenizer["add_prefix_space"].Bool(false));
    SetFromJson(Cat(R"({"model": {"type": "BPE"}, "decoder": {"type": "ByteLevel"},
                        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": )",
                    adds_space.text(), "}}"),
                definition);
    if (family == Family::kRoberta) {
      definition.Set("post_processor",
                     MakeProcessing("RobertaProcessing", "<s>", "</s>", definition,
                                    {{"add_prefix_space", adds_space}}));
    }
  }
  config.AddTokensTo(definition);
  if (family == Family::kQwen2) SetQwen2Rules(config, definition);
  config.ApplyRoles(definition);
  // OPT's config asks GPT-2's class for a start token.
  if (family == Family::kGpt2 || family == Family::kQwen2) config.AddEnclosingTokens(definition);

  // CLIP's vocabulary shows its family. Many others look alike, and split a text differently.
  if (!stated && family != Family::kClip) {
    definition.Warn(
        Cat("no config.json or tokenizer_config.json beside vocab.json tells its family, so ",
            family == Family::kGpt2    ? "GPT-2"
            : family == Family::kQwen2 ? "Qwen2"
                                       : "RoBERTa",
            "'s rules are assumed; use the model's tokenizer.json, or add its config"));
  }
  WarnAboutMissingMerges(family, definition);
  return definition;
}

bool IsClipMerges(std::string_view text) {
  return text.substr(0, 64).find("bpe_simple_vocab_16e6.txt#version") != text.npos;
}

// The vocabulary is the 256 bytes, the same bytes with the end-of-word suffix, and the merges.
Definition FromClipMerges(std::string_view text, const Limits& limits) {
  std::vector<std::string_view> lines = TrimmedLinesOf(text, limits);
  if (lines.size() <= kClipMerges || std::count(&lines[1], &lines[kClipMerges] + 1, "") > 0)
    ThrowMalformed("CLIP needs ", kClipMerges,
                   " merges with no blank line; this file may be cut short");
  lines.resize(1 + kClipMerges);

  std::array<char32_t, 256> alphabet = kByteCharacters;
  std::ranges::sort(alphabet);
  std::vector<std::string> tokens;
  for (const std::string_view suffix : {std::string_view(), kWordEnd}) {
    for (const char32_t point : alphabet) {
      AppendUtf8(point, tokens.emplace_back());
      tokens.back() += suffix;
    }
  }
  for (const std::string_view line : std::span(lines).subspan(1))
    std::erase(tokens.emplace_back(line), ' ');
  Definition definition = DefinitionFromVocab(EnumerateTokens(tokens), limits);
  PutMergeLines(lines, definition);
  SetClipRules(ClipRules::kOpenClip, definition);
  return definition;
}

Definition WithClipRules(Definition clip, ClipRules rules, const Limits& limits) {
  const bool is_hub = clip.IsAdded("<|startoftext|>");
  const std::optional<std::int32_t> start =
      clip.IdOf(is_hub ? "<|startoftext|>" : "<start_of_text>");
  if (!start || clip.Settings()["model"]["end_of_word_suffix"].String("") != kWordEnd)
    ThrowMismatched("this is not CLIP's vocabulary; HuggingfaceTokenizer takes any");
  if (is_hub == (rules == ClipRules::kHub)) return clip;
  std::vector<std::string> tokens;
  for (std::int32_t id = 0; id < *start; ++id)
    tokens.emplace_back(clip.lexicon().TokenOf(id).value_or(""));
  Definition other = DefinitionFromVocab(EnumerateTokens(tokens), limits);
  other.records().Put(kMergesRecord, clip.records().Tensor(kMergesRecord));
  SetClipRules(rules, other);
  return other;
}

}  // namespace loadcombine::text
