// Settings, templates, and finding a class by name.
#include "loadcombine/tokenizer/registry.h"

#include <absl/strings/str_join.h>

#include "core/platform/paths.h"
#include "loadcombine/vocab/unicode.h"
#include "text/errors.h"
#include "text/tokenizer/import/sources.h"
#include "text/tokenizer/yaml.h"

namespace loadcombine {
namespace {

using text::YamlNode;

constexpr const char* kNameKey = "NAME";

TokenizerSettings SettingsOf(const YamlNode& map) {
  if (map.kind != YamlNode::Kind::kMap)
    ThrowMalformed("line ", map.line, ": expected settings such as \"NAME: HuggingfaceTokenizer\"");
  if (map.items.size() == 2 && map.items[1].kind == YamlNode::Kind::kMap)
    return SettingsOf(map.items[1]);
  TokenizerSettings settings;
  for (std::size_t i = 0; i + 1 < map.items.size(); i += 2) {
    const YamlNode &key = map.items[i], &value = map.items[i + 1];
    const auto [setting, is_new] = settings.values.try_emplace(key.text);
    if (key.kind != YamlNode::Kind::kScalar || !is_new)
      ThrowMalformed("line ", key.line, ": each key must be a word, and be there once");
    if (value.kind == YamlNode::Kind::kScalar) {
      setting->second = value.text;
    } else if (value.kind != YamlNode::Kind::kNull) {
      setting->second = value.Strings();
    }
  }
  return settings;
}

std::string AsYaml(const Setting& setting) {
  if (const auto* scalar = std::get_if<std::string>(&setting)) return text::YamlScalar(*scalar);
  const auto* list = std::get_if<std::vector<std::string>>(&setting);
  if (list == nullptr) return "null";
  std::string items;
  for (const std::string& item : *list) items += "\n  - " + text::YamlScalar(item);
  return items.empty() ? "[]" : items;
}

template <typename List>
std::string NamesIn(const List& list) {
  return absl::StrJoin(list, ", ",
                       [](std::string* out, const auto& each) { *out += Printable(each.name); });
}

}  // namespace

absl::StatusOr<TokenizerSettings> TokenizerSettings::Parse(std::string_view yaml) {
  return WithoutExceptions([&] { return SettingsOf(YamlNode::Parse(yaml)); });
}

absl::StatusOr<TokenizerSettings> TokenizerSettings::Read(const std::filesystem::path& path,
                                                          const Limits& limits) {
  return WithoutExceptions([&] {
    const std::string yaml = text::ReadFileContent(path, limits);
    TokenizerSettings settings =
        WithContext(Printable(StringOf(path)), [&] { return OrThrow(Parse(yaml)); });
    settings.folder = path.parent_path();
    settings.limits = limits;
    return settings;
  });
}

std::string TokenizerClass::Template() const {
  std::string yaml = Cat(kNameKey, ": ", text::YamlScalar(name), "\n");
  for (const Key& key : keys) {
    yaml += Cat("# ", Printable(key.description), "\n", text::YamlScalar(key.name), ": ",
                AsYaml(key.default_value), "\n");
  }
  return yaml;
}

absl::Status TokenizerRegistry::Add(TokenizerClass added) {
  return WithoutExceptions([&] {
    if (added.name.empty() || !added.build)
      ThrowInvalid("a class needs a name and a build function");
    if (Find(added.name).ok())
      Throw(absl::AlreadyExistsError(Cat(Printable(added.name), " is registered already")));
    classes_.push_back(std::move(added));
  });
}

absl::StatusOr<TokenizerClass> TokenizerRegistry::Find(std::string_view name) const {
  return WithoutExceptions([&]() -> absl::StatusOr<TokenizerClass> {
    const auto found = std::ranges::find(classes_, name, &TokenizerClass::name);
    if (found != classes_.end()) return *found;
    return absl::NotFoundError(
        Cat("there is no class \"", Printable(name), "\"; these are: ", NamesIn(classes_)));
  });
}

absl::StatusOr<std::shared_ptr<TextEncoder>> TokenizerRegistry::Build(
    TokenizerSettings settings) const {
  return WithoutExceptions([&] {
    const auto* name = std::get_if<std::string>(&settings.values[kNameKey]);
    if (name == nullptr) ThrowInvalid("NAME should be one of ", NamesIn(classes_));
    const TokenizerClass chosen = OrThrow(Find(*name));
    for (const auto& [key, value] : settings.values) {
      if (key != kNameKey && std::ranges::count(chosen.keys, key, &TokenizerClass::Key::name) == 0)
        ThrowInvalid(Printable(chosen.name), " has no setting \"", Printable(key), "\"; it has ",
                     NamesIn(chosen.keys));
    }
    for (const TokenizerClass::Key& key : chosen.keys)
      settings.values.try_emplace(key.name, key.default_value);
    return OrThrow(chosen.build(settings));
  });
}

}  // namespace loadcombine
