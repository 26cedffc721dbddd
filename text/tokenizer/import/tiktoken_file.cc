// Imports a tiktoken file. Each line has a token in base64 and its rank, which is also its id.
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "core/interruption.h"
#include "core/platform/platform.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/text.h"
#include "text/text_input.h"
#include "text/tokenizer/import/importers.h"
#include "text/tokenizer/import/tiktoken_encodings.h"
#include "text/tokenizer/steps/byte_level.h"

namespace loadcombine::text {
namespace {

// Finding a token's merge takes time that is quadratic in its length.
constexpr std::size_t kMaxRankedTokenBytes = 1024;

struct RankedToken {
  std::string bytes;
  std::int32_t rank = 0;
  std::size_t line = 0;
};

using TokenRanks = std::unordered_map<std::string_view, std::int32_t>;

std::optional<RankedToken> ParseRankLine(std::string_view line) {
  line = TrimStart(line);
  const std::size_t space = line.find_first_of(" \t");
  RankedToken token;
  if (space == line.npos || space % 4 != 0 ||
      !absl::Base64Unescape({line.data(), space}, &token.bytes) || token.bytes.empty() ||
      !absl::SimpleAtoi(Cat(line.substr(space)), &token.rank) || token.rank < 0)
    return std::nullopt;
  return token;
}

// Sorted by rank.
std::vector<RankedToken> ParseRankLines(std::string_view text, const Limits& limits) {
  std::vector<RankedToken> tokens;
  std::size_t number = 0;
  for (const std::string_view line : TrimmedLinesOf(text, limits)) {
    OrThrow(CheckInterruptionAt(number++));
    if (line.empty()) continue;
    std::optional<RankedToken> token = ParseRankLine(line);
    if (!token) {
      ThrowMalformed("line ", number, " should be a token in base64 and its rank, and is \"",
                     Printable(line.substr(0, 40)), "\"");
    }
    if (token->bytes.size() > kMaxRankedTokenBytes)
      ThrowOverLimit("line ", number, " has a token of more than ", kMaxRankedTokenBytes, " bytes");
    token->line = number;
    tokens.push_back(*std::move(token));
  }
  std::ranges::sort(tokens, {},
                    [](const RankedToken& token) { return std::pair(token.rank, token.line); });
  return tokens;
}

// Borrows the tokens.
TokenRanks IndexRanks(std::span<const RankedToken> tokens) {
  TokenRanks ranks;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    OrThrow(CheckInterruptionAt(i));
    const auto& [bytes, rank, line] = tokens[i];
    if (i > 0 && tokens[i - 1].rank == rank) {
      ThrowMalformed("line ", line, " has the rank of line ", tokens[i - 1].line,
                     "; the file may be cut short");
    }
    if (const auto [other, is_new] = ranks.emplace(bytes, rank); !is_new)
      ThrowMalformed("line ", line, " repeats the token of rank ", other->second);
  }

  for (int byte = 0; byte < 256; ++byte) {
    if (!ranks.contains(std::string(1, static_cast<char>(byte)))) {
      ThrowMalformed("byte ", byte,
                     " has no token, so not every text can be encoded; the file may be cut short");
    }
  }
  return ranks;
}

// tiktoken joins any two neighbours that make a token, lowest rank first and then leftmost. What
// happens inside a token's bytes does not depend on the text around them, so one pair alone can
// ever make it: the last two parts when it is itself encoded. Returns the length of the left one,
// or nothing if no merge leads to the token.
std::optional<std::size_t> FindLastMerge(std::string_view token, const TokenRanks& ranks) {
  constexpr std::int64_t kNoMerge = INT64_MAX;
  std::vector<std::size_t> bounds;  // Part i goes from bounds[i] to bounds[i + 1].
  for (std::size_t at = 0; at <= token.size(); ++at) bounds.push_back(at);
  const auto rank_of_pair = [&](std::size_t i) {
    const auto found = ranks.find(token.substr(bounds[i], bounds[i + 2] - bounds[i]));
    return found == ranks.end() ? kNoMerge : found->second;
  };

  std::vector<std::int64_t> pairs;  // The rank of parts i and i + 1 together.
  for (std::size_t i = 0; i + 2 < bounds.size(); ++i) pairs.push_back(rank_of_pair(i));
  while (pairs.size() > 1) {
    const auto lowest = std::ranges::min_element(pairs);
    if (*lowest == kNoMerge) return std::nullopt;
    const std::ptrdiff_t i = lowest - pairs.begin();
    pairs.erase(lowest);
    bounds.erase(bounds.begin() + i + 1);
    if (i > 0) pairs[i - 1] = rank_of_pair(i - 1);
    if (i < std::ssize(pairs)) pairs[i] = rank_of_pair(i);
  }
  return pairs.empty() ? std::nullopt : std::optional(bounds[1]);
}

// The same tokens as byte-level BPE, with an ordinary list of merges.
Definition DefinitionFromRanks(std::span<const RankedToken> tokens, const Limits& limits) {
  const TokenRanks ranks = IndexRanks(tokens);
  std::vector<std::string> texts;
  texts.reserve(tokens.size());
  std::vector<Vocab::Token> entries;
  for (const RankedToken& token : tokens)
    entries.push_back({texts.emplace_back(ToByteAlphabet(token.bytes)), token.rank});
  Definition definition = DefinitionFromVocab(entries, limits);

  MergeRows rows(definition.lexicon(), "");
  for (const RankedToken& token : tokens) {
    OrThrow(CheckInterruptionAt(&token - tokens.data()));
    const std::string_view bytes = token.bytes;
    if (const std::optional<std::size_t> left = FindLastMerge(bytes, ranks))
      rows.Add(ToByteAlphabet(bytes.substr(0, *left)), ToByteAlphabet(bytes.substr(*left)));
  }
  rows.WriteTo(definition.records());
  return definition;
}

template <typename Predicate>
const TiktokenEncoding* FindEncoding(Predicate predicate) {
  const auto found = std::ranges::find_if(TiktokenEncodings(), predicate);
  return found == TiktokenEncodings().end() ? nullptr : &*found;
}

// The encoding that the caller or else the config names, or null.
const TiktokenEncoding* StatedEncoding(const Config& config, const TokenizerOptions& options) {
  if (options.tiktoken) {
    const auto* named = FindEncoding([&](auto& each) { return each.name == *options.tiktoken; });
    if (named != nullptr) return named;
    ThrowInvalid("\"", Printable(*options.tiktoken), "\" is not one of ", TiktokenEncodingNames());
  }

  const std::string_view stated_class = config.tokenizer["tokenizer_class"].String("");
  const std::string model_type(config.model["model_type"].String(""));
  return FindEncoding([&](const TiktokenEncoding& each) {
    return (!stated_class.empty() && each.tokenizer_class == stated_class) ||
           (!model_type.empty() && MatchesGlob(Cat(each.model_type), model_type));
  });
}

// Adds the encoding's special tokens, except where the config already uses the token or its id.
void AddEncodingTokens(const TiktokenEncoding& encoding, const Config& config,
                       Definition& definition) {
  std::int32_t id = definition.next_id();
  config.AddNumberedTokensTo(definition);
  std::set<std::int32_t> taken;
  for (const AddedToken& token : definition.added_tokens()) taken.insert(token.id);

  for (std::string& token : encoding.special_tokens(id)) {
    if (!token.empty() && !taken.contains(id) && !definition.IsAdded(token))
      definition.Add({.content = std::move(token), .normalized = encoding.is_nfc}, id);
    ++id;
  }
  if (definition.IsAdded(encoding.pad_token)) definition.SetRole("pad", encoding.pad_token);
}

void WarnAboutEncoding(const TiktokenEncoding* encoding, bool is_stated, std::size_t ranks,
                       const Config& config, Definition& definition) {
  if (is_stated && std::cmp_not_equal(ranks, encoding->ranks)) {
    definition.Warn(Cat("there are ", ranks, " tokens where ", encoding->name, " has ",
                        encoding->ranks,
                        ", so the file may be cut short; special tokens follow the last one"));
  }
  if (!config.model["visual"].is_null() || !config.model["audio"].is_null()) {
    definition.Warn(
        "the config is for images or sound, and the special tokens that only the model's own code "
        "names are not known");
  }
  if (is_stated || (encoding == nullptr && config.Pattern())) return;

  definition.Warn(Cat(
      "a tiktoken file has no pattern and no special tokens, and no config beside it tells them; ",
      encoding != nullptr
          ? Cat("those of ", encoding->name, ", which has as many tokens, are assumed")
          : "the pattern of llama3 is assumed",
      "; use the model's tokenizer.json, or choose with --tiktoken or tiktoken= among ",
      TiktokenEncodingNames()));
}

}  // namespace

bool StartsLikeTiktoken(std::string_view head) {
  constexpr std::size_t kLinesExamined = 4;
  std::vector<std::string_view> lines = LinesOf(head);
  std::erase(lines, "");
  if (lines.size() < kLinesExamined) return false;
  lines.resize(kLinesExamined);
  return std::ranges::all_of(lines, [](auto line) { return ParseRankLine(line).has_value(); });
}

Definition FromTiktoken(std::string_view text, const Config& config,
                        const TokenizerOptions& options) {
  CheckNotAFailedDownload(text);
  const TiktokenEncoding* stated = StatedEncoding(config, options);
  const std::vector<RankedToken> tokens = ParseRankLines(text, options.limits);
  Definition definition = DefinitionFromRanks(tokens, options.limits);

  const auto has_size = [&](auto& each) { return std::cmp_equal(each.ranks, tokens.size()); };
  const TiktokenEncoding* encoding =
      stated != nullptr || config.Pattern() ? stated : FindEncoding(has_size);
  std::string_view pattern = encoding != nullptr ? encoding->pattern : kLlama3Pattern;
  if (!options.tiktoken) pattern = config.Pattern().value_or(pattern);

  // tiktoken looks up the whole word first, so it finds a token that no merge leads to.
  SetFromJson(R"({"model": {"type": "BPE", "ignore_merges": true}})", definition);
  SetByteLevelPattern(pattern, /*adds_space=*/false, definition);
  if (encoding != nullptr && encoding->is_nfc)
    SetFromJson(R"({"normalizer": {"type": "NFC"}})", definition);

  if (encoding != nullptr) AddEncodingTokens(*encoding, config, definition);
  config.AddTokensTo(definition);
  config.ApplyRoles(definition);
  config.AddEnclosingTokens(definition);
  WarnAboutEncoding(encoding, stated != nullptr, tokens.size(), config, definition);
  return definition;
}

}  // namespace loadcombine::text
