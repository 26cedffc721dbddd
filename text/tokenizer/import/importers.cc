#include "text/tokenizer/import/importers.h"

#include <absl/strings/numbers.h>

#include <algorithm>

#include "core/platform/platform.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/text.h"
#include "text/tokenizer/models/word_model.h"

namespace loadcombine::text {
namespace {

struct FamilyName {
  std::string_view class_name;  // Before "Tokenizer".
  std::string_view model_type;  // May have wildcards.
  Family family;
};

constexpr auto kFamilyNames = std::to_array<FamilyName>({
    {"Bert", "bert", Family::kBert},
    {"DistilBert", "distilbert", Family::kBert},
    {"Electra", "electra", Family::kBert},
    {"Ernie", "ernie", Family::kBert},
    {"LayoutLM", "layoutlm", Family::kBert},
    {"MobileBert", "mobilebert", Family::kBert},
    {"GPT2", "gpt2", Family::kGpt2},
    {"Roberta", "roberta", Family::kRoberta},
    {"Bart", "bart", Family::kRoberta},
    {"Longformer", "longformer", Family::kRoberta},
    {"CLIP", "clip", Family::kClip},
    {"Qwen2", "qwen[23]*", Family::kQwen2},
    {"Qwen3_5", "qwen3_5*", Family::kQwen2},
    {"Llama", "llama", Family::kLlama},
    {"Llama", "mistral", Family::kLlama},
    {"T5", "t5", Family::kT5},
    {"XLMRoberta", "xlm-roberta", Family::kXlmRoberta},
    {"Gemma", "*gemma*", Family::kGemma},
    {"Ernie4_5", "ernie4_5*", Family::kErnie45},
    {"Ernie4_5_", "ernie4_5*", Family::kErnie45},
    {"Ernie4_5_VL", "ernie4_5*", Family::kErnie45},
});

// In the order in which transformers adds them.
std::vector<AddedToken> SpecialTokensOf(const Config& config) {
  std::vector<AddedToken> special;
  for (const JsonValue* file : {&config.tokenizer, &config.special_tokens}) {
    std::vector<JsonValue> tokens;
    for (const char* key : {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token",
                            "cls_token", "mask_token"})
      tokens.push_back((*file)[key]);
    std::ranges::copy((*file)["additional_special_tokens"].Items(), std::back_inserter(tokens));

    // Gemma 3's config maps roles to tokens here. Since transformers 5, this can be a list.
    if (const JsonValue extra = (*file)["extra_special_tokens"]; extra.is_list()) {
      std::ranges::copy(extra.Items(), std::back_inserter(tokens));
    } else {
      for (const auto& [role, token] : extra.Members()) tokens.push_back(token);
    }
    for (const JsonValue& token : tokens) {
      if (!token.is_null()) special.push_back(AddedToken::Parse(token));
    }
  }
  return special;
}

}  // namespace

std::optional<Family> Config::StatedFamily(std::initializer_list<Family> possible) const {
  const std::string_view stated = tokenizer["tokenizer_class"].String(
      model["tokenizer_class"].String(model["model_type"].String("")));
  if (stated.empty()) return std::nullopt;
  for (const auto& [class_name, model_type, family] : kFamilyNames) {
    if ((MatchesGlob(Cat(model_type), Cat(stated)) || stated == Cat(class_name, "Tokenizer") ||
         stated == Cat(class_name, "TokenizerFast")) &&
        std::ranges::count(possible, family) > 0)
      return family;
  }
  ThrowUnsupported("the config beside it is for \"", Printable(stated),
                   "\", whose rules for this kind of file are not known; use its tokenizer.json");
}

std::optional<std::string> Config::TokenFor(std::string_view key) const {
  for (const JsonValue& token : {special_tokens[key], tokenizer[key]}) {
    if (!token.is_null()) return AddedToken::Parse(token).content;
  }
  return std::nullopt;
}

void Config::AddNumberedTokensTo(Definition& definition) const {
  for (const auto& [number, token] : tokenizer["added_tokens_decoder"].Members()) {
    std::int32_t id = 0;
    if (!absl::SimpleAtoi({number.data(), number.size()}, &id) || id < 0)
      token.Reject("should have an id as its key");
    definition.Add(AddedToken::Parse(token), id);
  }

  // added_tokens.json does not say which of its tokens are special.
  const std::vector<AddedToken> special = SpecialTokensOf(*this);
  for (const auto& [content, id] : added_tokens.Members()) {
    if (definition.IsAdded(content)) continue;
    const bool is_special = std::ranges::count(special, content, &AddedToken::content) > 0;
    definition.Add(
        {.content = std::string(content), .special = is_special, .normalized = !is_special},
        id.Count());
  }
}

void Config::AddTokensTo(Definition& definition) const {
  AddNumberedTokensTo(definition);
  for (const AddedToken& token : SpecialTokensOf(*this)) {
    if (!token.content.empty() && !definition.IsAdded(token.content)) definition.Add(token);
  }
}

void Config::AddEnclosingTokens(Definition& definition, bool adds_start_by_default) const {
  const auto tokens_for = [&](const char* key, const char* role, bool by_default) {
    const auto token = definition.roles().find(role);
    return tokenizer[key].Bool(by_default) && token != definition.roles().end()
               ? std::vector{token->second}
               : std::vector<std::string>();
  };
  const std::vector<std::string> before =
      tokens_for("add_bos_token", "start", adds_start_by_default);
  const std::vector<std::string> after = tokens_for("add_eos_token", "end", false);
  if (!before.empty() || !after.empty())
    definition.Set("post_processor", MakeTemplate(before, after, definition, /*pair_type=*/1));
}

std::optional<std::string_view> Config::Pattern() const {
  const JsonValue pattern = tokenizer["pretokenize_regex"];
  return pattern.is_null() ? std::nullopt : std::optional(pattern.String());
}

void Config::ApplyRoles(Definition& definition) const {
  using Names = std::initializer_list<std::string_view>;
  const auto choose = [&](const char* role, Names keys, Names conventional) {
    for (const std::string_view key : keys) {
      const std::optional<std::string> token = TokenFor(key);
      if (token && definition.IdOf(*token)) return definition.SetRole(role, *token);
    }
    for (const std::string_view token : conventional) {
      if (definition.roles().contains(role)) return;
      if (definition.IsAdded(token)) definition.SetRole(role, token);
    }
  };

  const bool is_clip = definition.IsAdded("<|startoftext|>");
  choose("start", {"bos_token", "cls_token"},
         {"<s>", "[CLS]", "<bos>", "<|startoftext|>", "<|begin_of_text|>", "<|endoftext|>"});
  choose("end", {"eos_token", "sep_token"},
         {"</s>", "[SEP]", "<eos>", "<|end_of_text|>", "<|endoftext|>"});
  choose("pad", {"pad_token"}, {"<pad>", "[PAD]", is_clip ? "<|endoftext|>" : ""});
  choose("unknown", {"unk_token"}, {"<unk>", "[UNK]"});
  for (const char* key : {"truncation_side", "padding_side"}) {
    if (tokenizer[key].String("") == "left") definition.Set(key, std::string_view("Left"));
  }
}

std::vector<std::string_view> TrimmedLinesOf(std::string_view text, const Limits& limits) {
  OrThrow(limits.Check(Limit::kTokens, CountLines(text)));
  std::vector<std::string_view> lines = LinesOf(text);
  for (std::string_view& line : lines) line = line.substr(0, line.find_last_not_of(" \t") + 1);
  return lines;
}

std::optional<std::string> MergeRows::Add(std::string_view left, std::string_view right) {
  joined_.assign(left).append(right.substr(std::min(prefix_bytes_, right.size())));
  for (const std::string_view token : {left, right, std::string_view(joined_)}) {
    const std::optional<std::int32_t> id = lexicon_.IdOf(token);
    if (!id || token.empty())
      return Cat("needs \"", Printable(token.substr(0, 80)), "\", which is not in the vocabulary");
    rows_.push_back(*id);
  }
  return std::nullopt;
}

std::optional<std::string> MergeRows::Add(std::string_view both) {
  if (std::ranges::count(both, ' ') != 1) return "should be two tokens with a space between";
  return Add(both.substr(0, both.find(' ')), both.substr(both.find(' ') + 1));
}

void MergeRows::WriteTo(Bundle& records) const {
  records.Put(kMergesRecord, OrThrow(DenseTensor::FromValues({std::ssize(rows_) / 3, 3}, rows_)));
}

Json MakeProcessing(std::string_view type, const std::string& cls, const std::string& sep,
                    const Definition& definition, Json::Members more) {
  more.emplace_back("type", type);
  for (const auto& [key, token] : {std::pair("cls", &cls), {"sep", &sep}}) {
    const std::optional<std::int32_t> id = definition.IdOf(*token);
    if (!id)
      ThrowMalformed("the vocabulary has no ", Printable(*token),
                     "; it may be cut short, or of another kind");
    more.emplace_back(key, std::vector<Json>{std::string_view(*token), *id});
  }
  return Json::Object(more);
}

Json MakeTemplate(const std::vector<std::string>& before, const std::vector<std::string>& after,
                  const Definition& definition, int pair_type) {
  std::vector<Json> items;
  const auto add_text = [&](std::string_view text, int type) {
    const auto add = [&](const char* kind, std::string_view id) {
      items.push_back(Json::Object({{kind, Json::Object({{"id", id}, {"type_id", type}})}}));
    };
    for (const std::string& token : before) add("SpecialToken", token);
    add("Sequence", text);
    for (const std::string& token : after) add("SpecialToken", token);
    return Json(items);
  };

  Json::Members special;
  for (const std::vector<std::string>* names : {&before, &after}) {
    for (const std::string& token : *names) {
      const std::optional<std::int32_t> id = definition.IdOf(token);
      if (!id)
        ThrowMismatched("the vocabulary has no ", Printable(token), ", which its family needs");
      special.emplace_back(token, Json::Object({{"ids", std::vector{*id}}}));
    }
  }
  return Json::Object({{"type", std::string_view("TemplateProcessing")},
                       {"single", add_text("A", 0)},
                       {"pair", add_text("B", pair_type)},
                       {"special_tokens", Json::Object(special)}});
}

void SetByteLevelPattern(std::string_view pattern, bool adds_space, Definition& definition) {
  SetFromJson(Cat(R"({
    "decoder": {"type": "ByteLevel"},
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
      {"type": "Split", "behavior": "Isolated", "invert": false, "pattern": {"Regex": )",
                  Json(pattern).text(), R"(}},
      {"type": "ByteLevel", "use_regex": false, "add_prefix_space": )",
                  Json::Bool(adds_space).text(), "}]}}"),
              definition);
}

void AddSpecialTokens(std::initializer_list<const char*> tokens, Definition& definition) {
  for (const char* token : tokens) {
    if (definition.IdOf(token) && !definition.IsAdded(token)) definition.Add({token});
  }
}

void SetFromJson(std::string_view json, Definition& definition) {
  definition.SetAll(JsonValue::Parse(json, "the settings"));
}

}  // namespace loadcombine::text
