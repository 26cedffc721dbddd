#include "text/tokenizer/classes.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "loadcombine/tokenizer/conditioner.h"
#include "loadcombine/vocab/unicode.h"
#include "text/tokenizer/access.h"
#include "text/tokenizer/import/importers.h"
#include "text/tokenizer/import/settings_file.h"
#include "text/tokenizer/import/sources.h"
#include "text/tokenizer/steps/cleaning.h"

namespace loadcombine::text {
namespace {

// Reads the settings as the types that they stand for. Each gives nothing for null.
class Given {
 public:
  explicit Given(const TokenizerSettings& settings) : settings_(settings) {}

  const Limits& limits() const { return settings_.limits; }

  std::optional<std::string> Word(const char* key) const {
    const Setting& setting = settings_.values.at(key);
    if (std::holds_alternative<std::vector<std::string>>(setting))
      ThrowInvalid(key, " should not be a list");
    const auto* word = std::get_if<std::string>(&setting);
    return word == nullptr ? std::nullopt : std::optional(*word);
  }

  // Nothing also for any other word.
  std::optional<bool> Truth(const char* key) const {
    const std::string word = absl::AsciiStrToLower(Word(key).value_or(""));
    if (word == "true" || word == "yes" || word == "on") return true;
    if (word == "false" || word == "no" || word == "off") return false;
    return std::nullopt;
  }

  std::optional<std::size_t> Length(const char* key) const {
    const std::optional<std::string> word = Word(key);
    std::int32_t length = 0;
    if (word && (!absl::SimpleAtoi(*word, &length) || length < 1))
      Reject(key, "a number above 0, or null");
    return word ? std::optional<std::size_t>(length) : std::nullopt;
  }

  std::filesystem::path Path(const char* key) const {
    const std::string word = Word(key).value_or("");
    if (word.empty()) Reject(key, "a path");
    const std::filesystem::path near = settings_.folder / word;
    return IsThere(near) ? near.native() : word;
  }

  // Given in place, or as the path of a YAML file.
  std::optional<std::vector<std::string>> Tokens(const char* key) const {
    if (const auto* list = std::get_if<std::vector<std::string>>(&settings_.values.at(key)))
      return *list;
    return Word(key) ? std::optional(OrThrow(ReadTokenList(Path(key), limits()))) : std::nullopt;
  }

  [[noreturn]] void Reject(const char* key, const char* expected) const {
    ThrowInvalid(key, " is \"", Printable(Word(key).value_or("null")), "\", and should be ",
                 expected);
  }

 private:
  const TokenizerSettings& settings_;
};

Cleaning CleaningOf(const Given& given) {
  if (const std::optional<bool> is_on = given.Truth("CLEAN"))
    return *is_on ? Cleaning::kWhitespace : Cleaning::kNone;
  const std::optional<Cleaning> mode = CleaningFromName(given.Word("CLEAN").value_or("none"));
  if (!mode) given.Reject("CLEAN", "none, whitespace, lower or canonicalize");
  return *mode;
}

std::shared_ptr<TextEncoder> BuildTokenizer(const Given& given, std::optional<ClipRules> rules) {
  const Cleaning cleaning = rules == ClipRules::kOpenClip ? Cleaning::kLower : CleaningOf(given);
  const std::optional<std::size_t> length = given.Length("LENGTH");
  Found found = FindDefinition(given.Path("PRETRAINED_PATH"), {{.limits = given.limits()}});
  Definition& definition = found.definition;
  if (rules) {
    definition =
        WithContext(found.name, [&] { return WithClipRules(definition, *rules, given.limits()); });
  }
  definition.Set("cleaning", NameOf(cleaning));
  definition.Set("truncation", length ? Json::Object({{"max_length", *length}}) : Json::Null());
  definition.Set("padding", length
                                ? Json::Object({{"strategy", Json::Object({{"Fixed", *length}})}})
                                : Json::Null());
  return std::make_shared<Tokenizer>(TokenizerAccess::Compile(std::move(found)));
}

std::shared_ptr<TextEncoder> BuildConditioner(const Given& given) {
  ConditionerOptions options{
      .added_tokens = given.Tokens("ADDED_TOKENS").value_or(std::vector<std::string>()),
      .type_tokens = given.Tokens("TYPE_TOKENS"),
      .keep_han = given.Truth("PINYIN") == false,
      .legacy = given.Truth("LEGACY"),
      .max_len = given.Length("MAX_LEN"),
      .limits = given.limits()};
  if (given.Word("LEGACY") && !options.legacy) given.Reject("LEGACY", "true, false or null");
  if (given.Word("PINYIN") && !given.Truth("PINYIN")) options.pinyin = given.Path("PINYIN");
  if (const std::optional<std::string> word = given.Word("OVERFLOW")) {
    options.overflow = OverflowFromName(*word);
    if (!options.overflow) given.Reject("OVERFLOW", "warn, truncate or fail");
  }
  return std::make_shared<Conditioner>(
      OrThrow(Conditioner::Load(given.Path("PRETRAINED_PATH"), options)));
}

template <typename Build>
auto Building(Build build) {
  return [build](const TokenizerSettings& settings) {
    return WithoutExceptions([&] {
      if (NamesSettings(Given(settings).Path("PRETRAINED_PATH")))
        ThrowInvalid("PRETRAINED_PATH should name a tokenizer, and not more settings");
      return build(Given(settings));
    });
  };
}

}  // namespace

std::vector<TokenizerClass> BuiltInClasses() {
  using Key = TokenizerClass::Key;
  const auto path = [](const char* usual) {
    return Key{"PRETRAINED_PATH", usual, "A tokenizer's file, its folder, or its name on the hub."};
  };
  const auto clean = [](const char* usual) {
    return Key{"CLEAN", usual, "none, whitespace, lower or canonicalize; true is whitespace."};
  };
  const auto by = [](std::optional<ClipRules> rules) {
    return Building([rules](const Given& given) { return BuildTokenizer(given, rules); });
  };
  const Key length{"LENGTH", "77", "Rows are cut and padded to this; null for neither."};
  const Key clip = path("openai/clip-vit-base-patch32");
  return {
      {"HuggingfaceTokenizer", {path("xlm-roberta-large"), length, clean("whitespace")}, by({})},
      {"ClipTokenizer", {clip, length, clean("none")}, by(ClipRules::kHub)},
      {"OpenClipTokenizer", {clip, length}, by(ClipRules::kOpenClip)},
      {"PromptConditioner",
       {path("hfl/chinese-llama-2-13b"),
        {"ADDED_TOKENS", {}, "Tokens that are never split: a list, or a YAML file with one."},
        {"TYPE_TOKENS", {}, "Tokens whose ids are wanted: a list, or a YAML file with one."},
        {"PINYIN", {}, "The folder with pypinyin's tables; false keeps Han characters."},
        {"LEGACY", {}, "Whether a dummy space follows each added token; null as the model says."},
        {"MAX_LEN", {}, "The most tokens that a row should have; null for 3000, or as stored."},
        {"OVERFLOW",
         {},
         "What a longer row does: warn, truncate or fail; null for warn, or as stored."}},
       Building(BuildConditioner)},
  };
}

}  // namespace loadcombine::text
