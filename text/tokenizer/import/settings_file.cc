#include "text/tokenizer/import/settings_file.h"

#include <absl/strings/ascii.h>

#include "loadcombine/tokenizer/conditioner.h"
#include "loadcombine/tokenizer/registry.h"
#include "loadcombine/vocab/unicode.h"
#include "text/tokenizer/access.h"

namespace loadcombine::text {

bool NamesSettings(const std::filesystem::path& path) {
  const std::string suffix = absl::AsciiStrToLower(path.extension().native());
  return suffix == ".yaml" || suffix == ".yml";
}

Found FromSettingsFile(const std::filesystem::path& path, const Wanted& wanted) {
  const std::string name = Printable(path.native());
  WithContext(name, [&] {
    wanted.RefuseLowercase();
    wanted.RefuseVocabulary();
  });
  const TokenizerSettings settings = OrThrow(TokenizerSettings::Read(path, wanted.options.limits));
  const std::shared_ptr<TextEncoder> built =
      WithContext(name, [&] { return OrThrow(TokenizerRegistry().Build(settings)); });
  Found found{name, TokenizerAccess::DefinitionOf(dynamic_cast<Tokenizer&>(*built))};
  if (const auto* conditioner = dynamic_cast<Conditioner*>(built.get());
      conditioner != nullptr && conditioner->lacks_pinyin_tables())
    found.definition.Warn(
        Cat(name, " gives no PINYIN, so a text with Han characters will be an error"));
  return found;
}

}  // namespace loadcombine::text
