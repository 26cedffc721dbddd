// The subcommands tokenize and condition.
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/json_values.h"
#include "cli/lines.h"
#include "cli/table.h"
#include "convert/json/json.h"
#include "core/status.h"
#include "loadcombine/tokenizer/conditioner.h"
#include "loadcombine/tokenizer/registry.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine::cli {
namespace {

std::vector<std::string_view> TokensOf(const Encoding& encoding, const Tokenizer& tokenizer) {
  std::vector<std::string_view> tokens;
  for (const std::int32_t id : encoding.ids) tokens.push_back(tokenizer.TokenOf(id).value_or(""));
  return tokens;
}

std::string EncodingAsJson(const Encoding& encoding, const Tokenizer& tokenizer,
                           const TextArguments& text, const EncodeOptions& options) {
  Json::Members members = {{"ids", encoding.ids}};
  if (text.pairs) members.emplace_back("type_ids", encoding.type_ids);
  if (options.padding) members.emplace_back("mask", encoding.mask);
  if (encoding.excess > 0) members.emplace_back("excess", encoding.excess);
  if (text.explain) {
    std::vector<std::array<std::uint32_t, 2>> offsets;
    for (const Span span : encoding.offsets) offsets.push_back({span.begin, span.end});
    members.emplace_back("tokens", TokensOf(encoding, tokenizer));
    members.emplace_back("offsets", offsets);
  }
  return Json::Object(members).text() + "\n";
}

std::string EncodingAsTable(const Encoding& encoding, const Tokenizer& tokenizer) {
  Table table({{"id", Align::kRight},
               {"from", Align::kRight},
               {"to", Align::kRight},
               {"token", Align::kLeft}});
  const std::vector<std::string_view> tokens = TokensOf(encoding, tokenizer);
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    table.Add({Cat(encoding.ids[i]), Cat(encoding.offsets[i].begin), Cat(encoding.offsets[i].end),
               Printable(tokens[i])});
  }
  return table.Render() + "\n";
}

absl::StatusOr<std::vector<TextInput>> InputsOf(const TextBatch& batch, bool are_pairs) {
  std::vector<TextInput> inputs;
  for (const std::string_view text : batch.texts) {
    const std::size_t tab = are_pairs ? text.find('\t') : text.npos;
    if (are_pairs && tab == text.npos)
      return InvalidArgument("a pair needs a tab between its texts");
    inputs.push_back({text.substr(0, tab)});
    if (are_pairs) inputs.back().pair = text.substr(tab + 1);
  }
  return inputs;
}

EncodeOptions OptionsFor(const Tokenizer& tokenizer, const Arguments& arguments) {
  const TextArguments& text = arguments.text;
  EncodeOptions options = tokenizer.defaults();
  options.add_special_tokens = !text.no_special;
  options.threads = arguments.threads;
  if (text.explain) options.offsets = OffsetUnit::kCodePoints;
  if (text.max_length) {
    options.truncation =
        Truncation{.max_length = *text.max_length, .side = tokenizer.sides().truncation};
    if (*text.max_length == 0) options.truncation.reset();
    options.padding.reset();
  }
  if (text.pad)
    options.padding = Padding{.length = text.max_length, .side = tokenizer.sides().padding};
  // Padding to the longest text of a batch would depend on how the lines happen to arrive.
  if (options.padding && !options.padding->length) options.padding.reset();
  return options;
}

absl::Status EncodeAll(const Tokenizer& tokenizer, const Arguments& arguments) {
  const EncodeOptions options = OptionsFor(tokenizer, arguments);
  const bool keeps_excess =
      options.truncation && options.truncation->overflow == Truncation::Overflow::kKeep;
  return AnswerEach(
      arguments.text.texts, [&](const TextBatch& batch) -> absl::StatusOr<std::string> {
        LC_ASSIGN_OR_RETURN(const std::vector<TextInput> inputs,
                            InputsOf(batch, arguments.text.pairs));
        LC_ASSIGN_OR_RETURN(const std::vector<Encoding> encodings,
                            tokenizer.EncodeBatch(inputs, options));
        std::string out;
        for (const Encoding& each : encodings) {
          if (keeps_excess && each.excess > 0) {
            Warn(Cat(batch.LabelOf(&each - encodings.data()), " has ", each.ids.size(),
                     " tokens, which is ", each.excess, " more than max_len"));
          }
          out += arguments.json           ? EncodingAsJson(each, tokenizer, arguments.text, options)
                 : arguments.text.explain ? EncodingAsTable(each, tokenizer)
                                          : absl::StrJoin(each.ids, " ") + "\n";
        }
        return out;
      });
}

absl::Status DecodeAll(const Tokenizer& tokenizer, const Arguments& arguments) {
  return AnswerEach(
      arguments.text.texts, [&](const TextBatch& batch) -> absl::StatusOr<std::string> {
        std::string out;
        for (const std::string_view line : batch.texts) {
          std::vector<std::int32_t> ids;
          for (const absl::string_view word :
               absl::StrSplit(Cat(line), absl::ByAnyChar(" \t,[]"), absl::SkipEmpty())) {
            if (!absl::SimpleAtoi(word, &ids.emplace_back()))
              return InvalidArgument("\"", Printable(Cat(word.substr(0, 40))), "\" is not an id");
          }
          LC_ASSIGN_OR_RETURN(const std::string text,
                              tokenizer.Decode(ids, arguments.text.no_special));
          out += (arguments.json ? Json::Object({{"text", std::string_view(text)}}).text()
                                 : Printable(text)) +
                 "\n";
        }
        return out;
      });
}

std::string Summary(const Tokenizer& tokenizer, bool as_json, const Json::Members& more) {
  const auto [start, end, pad, unknown, comma] = tokenizer.special_ids();
  Json::Members members = {{"size", tokenizer.size()}};
  for (const auto& [name, id] : {std::pair("start", start),
                                 {"end", end},
                                 {"pad", pad},
                                 {"unknown", unknown},
                                 {"comma", comma}})
    members.emplace_back(name, JsonOrNull(id));
  members.insert(members.end(), more.begin(), more.end());
  if (as_json) return Json::Object(members).text() + "\n";
  std::string text;
  for (const auto& [name, value] : members) text += Cat(name, ": ", value.text(), "\n");
  return text;
}

absl::StatusOr<Outcome> RunWithTokenizer(const Tokenizer& tokenizer, const Arguments& arguments,
                                         const Json::Members& more = {}) {
  std::ranges::for_each(tokenizer.warnings(), Warn);
  const TextArguments& text = arguments.text;
  if (text.save) {
    LC_ASSIGN_OR_RETURN(Attachment packed, tokenizer.Pack());
    const auto warn = [](const std::string& warning) {
      Warn(warning);
      return absl::OkStatus();
    };
    LC_RETURN_IF_ERROR(SaveAttachment(std::move(packed), *text.save, warn));
  }
  if (text.info) return Outcome{Summary(tokenizer, arguments.json, more)};
  if (!text.save || !text.texts.empty())
    LC_RETURN_IF_ERROR(text.decode ? DecodeAll(tokenizer, arguments)
                                   : EncodeAll(tokenizer, arguments));
  return Outcome();
}

absl::StatusOr<Tokenizer> LoadTokenizerArgument(const Arguments& arguments,
                                                const TokenizerOptions& options) {
  if (arguments.model_tree == nullptr) return Tokenizer::Load(arguments.model, options);
  LC_ASSIGN_OR_RETURN(const Model model, OpenModelArgument(arguments));
  return Tokenizer::Load(model, options);
}

}  // namespace

absl::StatusOr<Outcome> RunTokenize(const Arguments& arguments) {
  if (arguments.text.show_template) {
    LC_ASSIGN_OR_RETURN(const TokenizerClass found, TokenizerRegistry().Find(arguments.model));
    return Outcome{found.Template()};
  }
  TokenizerOptions options = arguments.text.tokenizer;
  options.limits = arguments.limits;
  LC_ASSIGN_OR_RETURN(const Tokenizer tokenizer, LoadTokenizerArgument(arguments, options));
  return RunWithTokenizer(tokenizer, arguments);
}

absl::StatusOr<Outcome> RunCondition(const Arguments& arguments) {
  const TextArguments& text = arguments.text;
  ConditionerOptions options = text.conditioner;
  options.limits = arguments.limits;
  if (text.added_tokens) {
    LC_ASSIGN_OR_RETURN(options.added_tokens, ReadTokenList(*text.added_tokens, options.limits));
  }
  if (text.type_tokens) {
    LC_ASSIGN_OR_RETURN(options.type_tokens, ReadTokenList(*text.type_tokens, options.limits));
  }
  LC_ASSIGN_OR_RETURN(const Conditioner conditioner, Conditioner::Load(arguments.model, options));
  if (text.save && conditioner.lacks_pinyin_tables())
    Warn("there is no --pinyin, so a text with Han characters will be an error");
  return RunWithTokenizer(conditioner, arguments,
                          {{"type_token_ids", conditioner.type_token_ids()},
                           {"structure_ids", conditioner.structure_ids()}});
}

}  // namespace loadcombine::cli
