// The classes that every registry starts with.
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "core/platform/paths.h"
#include "loadcombine/tokenizer/conditioner.h"
#include "loadcombine/tokenizer/registry.h"
#include "loadcombine/vocab/unicode.h"
#include "text/tokenizer/import/importers.h"
#include "text/tokenizer/import/sources.h"
#include "text/tokenizer/steps/normalizers.h"

namespace loadcombine::text {
namespace {

// Typed access to the settings. A null setting gives nullopt.
class SettingsReader {
 public:
  explicit SettingsReader(const TokenizerSettings& settings) : settings_(settings) {}

  const Limits& limits() const { return settings_.limits; }

  std::optional<std::string> Scalar(const char* key) const {
    const Setting& setting = settings_.values.at(key);
    if (std::holds_alternative<std::vector<std::string>>(setting))
      ThrowInvalid(key, " should not be a list");
    const auto* scalar = std::get_if<std::string>(&setting);
    return scalar == nullptr ? std::nullopt : std::optional(*scalar);
  }

  // Also nullopt for a scalar that is not a boolean.
  std::optional<bool> Boolean(const char* key) const {
    const std::string scalar = absl::AsciiStrToLower(Scalar(key).value_or(""));
    if (scalar == "true" || scalar == "yes" || scalar == "on") return true;
    if (scalar == "false" || scalar == "no" || scalar == "off") return false;
    return std::nullopt;
  }

  std::optional<std::size_t> Length(const char* key) const {
    const std::optional<std::string> scalar = Scalar(key);
    std::int32_t length = 0;
    if (scalar && (!absl::SimpleAtoi(*scalar, &length) || length < 1))
      Reject(key, "a number above 0, or null");
    return scalar ? std::optional<std::size_t>(length) : std::nullopt;
  }

  std::filesystem::path Path(const char* key) const {
    const std::string scalar = Scalar(key).value_or("");
    if (scalar.empty()) Reject(key, "a path");
    const std::filesystem::path relative = settings_.folder / scalar;
    return PathExists(relative) ? StringOf(relative) : scalar;
  }

  // An inline list, or the path of a YAML file with one.
  std::optional<std::vector<std::string>> Tokens(const char* key) const {
    if (const auto* list = std::get_if<std::vector<std::string>>(&settings_.values.at(key)))
      return *list;
    return Scalar(key) ? std::optional(OrThrow(ReadTokenList(Path(key), limits()))) : std::nullopt;
  }

  [[noreturn]] void Reject(const char* key, const char* expected) const {
    ThrowInvalid(key, " is \"", Printable(Scalar(key).value_or("null")), "\", and should be ",
                 expected);
  }

 private:
  const TokenizerSettings& settings_;
};

Cleaning CleaningOf(const SettingsReader& reader) {
  if (const std::optional<bool> is_on = reader.Boolean("CLEAN"))
    return *is_on ? Cleaning::kWhitespace : Cleaning::kNone;
  const std::optional<Cleaning> mode = CleaningFromName(reader.Scalar("CLEAN").value_or("none"));
  if (!mode) reader.Reject("CLEAN", "none, whitespace, lower or canonicalize");
  return *mode;
}

std::shared_ptr<TextEncoder> BuildTokenizer(const SettingsReader& reader,
                                            std::optional<ClipRules> rules) {
  const Cleaning cleaning = rules == ClipRules::kOpenClip ? Cleaning::kLower : CleaningOf(reader);
  const std::optional<std::size_t> length = reader.Length("LENGTH");
  Imported imported = Import(reader.Path("PRETRAINED_PATH"), {{.limits = reader.limits()}});
  Definition& definition = imported.definition;
  if (rules) {
    definition = WithContext(imported.name,
                             [&] { return WithClipRules(definition, *rules, reader.limits()); });
  }
  definition.Set("cleaning", NameOf(cleaning));
  definition.Set("truncation", length ? Json::Object({{"max_length", *length}}) : Json::Null());
  definition.Set("padding", length
                                ? Json::Object({{"strategy", Json::Object({{"Fixed", *length}})}})
                                : Json::Null());
  return std::make_shared<Tokenizer>(TokenizerAccess::Compile(std::move(imported)));
}

std::shared_ptr<TextEncoder> BuildConditioner(const SettingsReader& reader) {
  ConditionerOptions options{
      .added_tokens = reader.Tokens("ADDED_TOKENS").value_or(std::vector<std::string>()),
      .type_tokens = reader.Tokens("TYPE_TOKENS"),
      .keep_han = reader.Boolean("PINYIN") == false,
      .legacy = reader.Boolean("LEGACY"),
      .max_len = reader.Length("MAX_LEN"),
      .limits = reader.limits()};
  if (reader.Scalar("LEGACY") && !options.legacy) reader.Reject("LEGACY", "true, false or null");
  if (reader.Scalar("PINYIN") && !reader.Boolean("PINYIN")) options.pinyin = reader.Path("PINYIN");
  if (const std::optional<std::string> scalar = reader.Scalar("OVERFLOW")) {
    options.overflow = OverflowFromName(*scalar);
    if (!options.overflow) reader.Reject("OVERFLOW", "warn, truncate or fail");
  }
  return std::make_shared<Conditioner>(
      OrThrow(Conditioner::Load(reader.Path("PRETRAINED_PATH"), options)));
}

template <typename Build>
auto AsFactory(Build build) {
  return [build](const TokenizerSettings& settings) {
    return WithoutExceptions([&] {
      if (IsSettingsPath(SettingsReader(settings).Path("PRETRAINED_PATH")))
        ThrowInvalid("PRETRAINED_PATH should name a tokenizer, and not more settings");
      return build(SettingsReader(settings));
    });
  };
}

std::vector<TokenizerClass> BuiltInClasses() {
  using Key = TokenizerClass::Key;
  const auto path = [](const char* default_value) {
    return Key{"PRETRAINED_PATH", default_value,
               "A tokenizer's file, its folder, or its name on the hub."};
  };
  const auto clean = [](const char* default_value) {
    return Key{"CLEAN", default_value,
               "none, whitespace, lower or canonicalize; true is whitespace."};
  };
  const auto factory = [](std::optional<ClipRules> rules) {
    return AsFactory(
        [rules](const SettingsReader& reader) { return BuildTokenizer(reader, rules); });
  };
  const Key length{"LENGTH", "77", "Rows are cut and padded to this; null for neither."};
  const Key clip = path("openai/clip-vit-base-patch32");
  return {
      {"HuggingfaceTokenizer",
       {path("xlm-roberta-large"), length, clean("whitespace")},
       factory({})},
      {"ClipTokenizer", {clip, length, clean("none")}, factory(ClipRules::kHub)},
      {"OpenClipTokenizer", {clip, length}, factory(ClipRules::kOpenClip)},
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
       AsFactory(BuildConditioner)},
  };
}

}  // namespace
}  // namespace loadcombine::text

loadcombine::TokenizerRegistry::TokenizerRegistry() : classes_(text::BuiltInClasses()) {}
