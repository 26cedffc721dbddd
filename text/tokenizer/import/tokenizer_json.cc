// Imports a tokenizer.json. Its vocabulary and merges become records, and the rest stays JSON.
#include <bit>
#include <charconv>
#include <cmath>

#include "text/tokenizer/import/importers.h"
#include "text/tokenizer/models/word_model.h"

namespace loadcombine::text {
namespace {

// `tokenizers` parses a number by rounding its digits to a double and then scaling, which is off by
// one ulp for a quarter of XLM-R's scores. That decides ties, so this reproduces it.
double RoundLikeTokenizers(double exact) {
  std::array<char, 32> text;
  const char* end =
      std::to_chars(text.begin(), text.end(), std::abs(exact), std::chars_format::scientific).ptr;
  std::uint64_t digits = 0;
  int exponent = 1;
  const char* at = text.data();
  for (; *at != 'e'; ++at) {
    if (*at == '.') continue;
    digits = 10 * digits + (*at - '0');
    --exponent;
  }

  // Add the exponent, and scale if the power of ten is exact.
  int written = 0;
  std::from_chars(at + (at[1] == '+' ? 2 : 1), end, written);
  exponent += written;
  constexpr int kExactPowers = 22;
  if (exponent >= 0 || exponent < -kExactPowers) return exact;
  return std::copysign(static_cast<double>(digits) / std::pow(10.0, -exponent), exact);
}

// Older files leave the type out.
std::string_view TypeOfModel(const JsonValue& model) {
  if (!model["type"].is_null())
    return model["type"].OneOf({"WordPiece", "BPE", "Unigram", "WordLevel"});
  if (!model["merges"].is_null()) return "BPE";
  if (model["vocab"].is_list()) return "Unigram";
  return model["continuing_subword_prefix"].is_null() ? "WordLevel" : "WordPiece";
}

Bundle TokensAndScores(const JsonValue& vocab, bool has_scores, const Limits& limits) {
  if (vocab.is_null()) vocab.Reject("is missing");
  Bundle records;
  std::vector<Vocab::Token> tokens;
  if (has_scores) {
    std::vector<std::int64_t> scores;
    for (const JsonValue& entry : vocab.Items()) {
      const std::vector<JsonValue> pair = entry.Items();
      if (pair.size() != 2) entry.Reject("should be a token and its score");
      tokens.push_back({pair[0].String(), static_cast<std::int32_t>(tokens.size())});
      scores.push_back(std::bit_cast<std::int64_t>(RoundLikeTokenizers(pair[1].Number())));
    }
    records.Put(kScoresRecord, scores);
  } else {
    for (const auto& [token, id] : vocab.Members()) tokens.push_back({token, id.Count()});
    std::ranges::stable_sort(tokens, {}, &Vocab::Token::id);
  }
  Lexicon::Put(tokens, kVocabRecord, limits, records);
  return records;
}

void PutMerges(const JsonValue& model, Definition& definition) {
  MergeRows rows(definition.lexicon(), model["continuing_subword_prefix"].String(""));
  for (const JsonValue& merge : model["merges"].Items()) {
    std::optional<std::string> problem = "should be two tokens";
    if (merge.is_string()) {
      problem = merge.String().starts_with("#version") ? std::nullopt : rows.Add(merge.String());
    } else if (const std::vector<JsonValue> pair = merge.Items(); pair.size() == 2) {
      problem = rows.Add(pair[0].String(), pair[1].String());
    }
    if (problem) merge.Reject(*problem);
  }
  rows.WriteTo(definition.records());
}

void AddTokensOf(const JsonValue& file, Definition& definition) {
  bool has_gap = false;
  for (const JsonValue& token : file["added_tokens"].Items()) {
    if (token["content"].String().empty()) continue;
    const std::int32_t next = definition.next_id();
    has_gap |= definition.Add(AddedToken::Parse(token), token["id"].Count()) > next;
  }
  if (has_gap)
    definition.Warn("its added tokens' ids have a gap, which is kept; `tokenizers` would close it");
}

// transformers lets the config override tokenizer.json. Like `tokenizers`, we do not, and warn.
void WarnAboutContradictions(const JsonValue& file, const Config& config, Definition& definition) {
  const auto warn = [&](std::string_view what) {
    definition.Warn(
        Cat("the config beside tokenizer.json ", what, "; ids follow tokenizer.json alone"));
  };
  const auto compare = [&](const char* key, const JsonValue& own) {
    if (own.is_bool() && config.tokenizer[key].is_bool() &&
        own.Bool() != config.tokenizer[key].Bool())
      warn(Cat("has another ", key));
  };
  compare("do_lower_case", file["normalizer"]["lowercase"]);
  if (file["pre_tokenizer"]["type"].String("") == "ByteLevel")
    compare("add_prefix_space", file["pre_tokenizer"]["add_prefix_space"]);

  std::vector<std::string> added;
  for (const auto& [id, token] : config.tokenizer["added_tokens_decoder"].Members())
    added.push_back(AddedToken::Parse(token).content);
  for (const auto& [token, id] : config.added_tokens.Members()) added.emplace_back(token);
  const auto missing =
      std::ranges::find_if(added, [&](auto& token) { return !definition.IdOf(token); });
  if (missing != added.end())
    warn(Cat("adds tokens that it lacks, such as \"", Printable(*missing), "\""));
}

}  // namespace

Definition FromTokenizerJson(const JsonValue& file, const Config& config, const Limits& limits) {
  const JsonValue model = file["model"];
  const std::string_view type = TypeOfModel(model);
  Definition definition(TokensAndScores(model["vocab"], type == "Unigram", limits));
  if (type == "BPE") PutMerges(model, definition);

  Json::Members rest = {{"type", type}};
  for (const auto& [key, value] : model.Members()) {
    if (key != "type" && key != "vocab" && key != "merges")
      rest.emplace_back(key, Json::Verbatim(value.Text()));
  }
  definition.Set("model", Json::Object(rest));
  for (const char* key :
       {"normalizer", "pre_tokenizer", "post_processor", "decoder", "truncation", "padding"})
    definition.Set(key, Json::Verbatim(file[key].Text()));
  AddTokensOf(file, definition);
  WarnAboutContradictions(file, config, definition);

  const auto unknown = definition.lexicon().TokenOf(model["unk_id"].Count(-1));
  if (const std::string_view name = model["unk_token"].String(unknown.value_or("")); !name.empty())
    definition.SetRole("unknown", name);
  config.ApplyRoles(definition);

  const std::int32_t pad_id = file["padding"]["pad_id"].Count(-1);
  const std::vector<AddedToken>& added = definition.added_tokens();
  if (const auto token = std::ranges::find(added, pad_id, &AddedToken::id); token != added.end()) {
    definition.SetRole("pad", token->content);
  } else if (const std::optional<std::string_view> pad = definition.lexicon().TokenOf(pad_id)) {
    definition.SetRole("pad", *pad);
  }
  for (const char* step : {"truncation", "padding"}) {
    if (!file[step].is_null())
      definition.Set(Cat(step, "_side"), file[step]["direction"].String("Right"));
  }
  return definition;
}

}  // namespace loadcombine::text
