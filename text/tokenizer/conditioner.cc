#include "loadcombine/tokenizer/conditioner.h"

#include "core/platform/paths.h"
#include "loadcombine/vocab/unicode.h"
#include "text/tokenizer/import/importers.h"
#include "text/tokenizer/import/sources.h"
#include "text/tokenizer/steps/normalizers.h"
#include "text/tokenizer/yaml.h"

namespace loadcombine {
namespace {

constexpr std::size_t kDefaultMaxLen = 3000;

void SetLength(const ConditionerOptions& options, const JsonValue& stored,
               text::Definition& definition) {
  constexpr auto kNames = std::to_array<std::string_view>({"Cut", "Keep", "Fail"});
  const std::size_t length = options.max_len.value_or(stored["max_length"].Count(kDefaultMaxLen));
  const std::string_view overflow = options.overflow
                                        ? kNames.at(static_cast<std::size_t>(*options.overflow))
                                        : stored["overflow"].String("Keep");
  definition.Set("truncation", Json::Object({{"max_length", length}, {"overflow", overflow}}));
}

// The tokens are not special, so decoding keeps them.
void AddTokens(const std::vector<std::string>& tokens, bool uses_pinyin,
               text::Definition& definition) {
  for (const std::string& token : tokens) {
    if (!definition.IsAdded(token)) definition.Add({.content = token, .special = false});
    if (uses_pinyin && text::HasHan(token))
      definition.Warn(Cat("the added token \"", Printable(token),
                          "\" can never match, since Han characters become pinyin first"));
  }
}

void SetTypeTokens(const std::vector<std::string>& tokens, text::Definition& definition) {
  std::vector<std::string_view> known;
  for (const std::string& token : tokens) {
    if (definition.IdOf(token)) {
      known.push_back(token);
    } else {
      definition.Warn(Cat("the type token \"", Printable(token),
                          "\" is not in the vocabulary, and so has no id"));
    }
  }
  definition.Set("type_tokens", known);
}

void MakeConditioner(const ConditionerOptions& options, text::Definition& definition) {
  const JsonValue stored = definition.Settings();
  if (stored["model"]["type"].String() != "SentencePiece" || !definition.IdOf("</s>"))
    ThrowMismatched("the conditioner needs a Llama SentencePiece model, such as tokenizer.model");
  text::SetLlamaTemplate(/*adds_start=*/true, /*adds_end=*/false, definition);
  if (options.legacy) text::SetLegacySpacing(*options.legacy, definition);
  definition.SetRole("pad", "</s>");
  for (const char* key : {"padding", "padding_side", "truncation_side"})
    definition.Set(key, Json::Null());
  SetLength(options, stored["truncation"], definition);

  const bool uses_pinyin = !options.keep_han && (options.pinyin || stored["pinyin"].Bool(true));
  AddTokens(options.added_tokens, uses_pinyin, definition);
  if (options.type_tokens) SetTypeTokens(*options.type_tokens, definition);

  definition.Set("pinyin", Json::Bool(uses_pinyin));
  if (options.pinyin && !options.keep_han) {
    const std::string characters =
        text::ReadFileContent(*options.pinyin / "pinyin_dict.json", options.limits);
    const std::string phrases =
        text::ReadFileContent(*options.pinyin / "phrases_dict.json", options.limits);
    WithContext(Printable(StringOf(*options.pinyin)),
                [&] { text::PutPinyinTables(characters, phrases, definition.records()); });
  }
}

}  // namespace

absl::StatusOr<Conditioner> Conditioner::Load(const std::filesystem::path& source,
                                              const ConditionerOptions& options) {
  return WithoutExceptions([&] {
    text::Imported imported =
        text::Import(source, {{.limits = options.limits}, /*is_for_llama=*/true});
    WithContext(imported.name, [&] { MakeConditioner(options, imported.definition); });
    return Conditioner(text::TokenizerAccess::Compile(std::move(imported)));
  });
}

Conditioner::Conditioner(Tokenizer compiled) : Tokenizer(std::move(compiled)) {
  const text::Definition& definition = text::TokenizerAccess::DefinitionOf(*this);
  const JsonValue settings = definition.Settings();
  lacks_pinyin_tables_ = settings["pinyin"].Bool() && !text::HasPinyinTables(definition.records());
  for (const JsonValue& token : settings["type_tokens"].Items()) {
    if (const std::optional<std::int32_t> id = IdOf(token.String())) type_token_ids_.push_back(*id);
  }
  structure_ids_ = {special_ids().pad.value_or(0)};
  for (const text::AddedToken& token : definition.added_tokens()) {
    if (token.content.starts_with('[') && token.content.ends_with(']'))
      structure_ids_.push_back(token.id);
  }
}

std::optional<Truncation::Overflow> OverflowFromName(std::string_view name) {
  if (name == "warn") return Truncation::Overflow::kKeep;
  if (name == "truncate") return Truncation::Overflow::kCut;
  return name == "fail" ? std::optional(Truncation::Overflow::kFail) : std::nullopt;
}

absl::StatusOr<std::vector<std::string>> ReadTokenList(const std::filesystem::path& path,
                                                       const Limits& limits) {
  return WithoutExceptions([&] {
    const std::string yaml = text::ReadFileContent(path, limits);
    return WithContext(Printable(StringOf(path)), [&] {
      const text::YamlNode list = text::YamlNode::Parse(yaml);
      if (list.kind == text::YamlNode::Kind::kNull)
        ThrowMalformed("the file is empty; an empty list is []");
      return list.Strings();
    });
  });
}

}  // namespace loadcombine
