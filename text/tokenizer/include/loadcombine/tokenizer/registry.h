// Builds tokenizers by class name from YAML settings: docs/reference/tokenizers.md.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "loadcombine/core/limits.h"
#include "loadcombine/tokenizer/tokenizer.h"

namespace loadcombine {

// Null, a scalar as it was written, or a list of those.
using Setting = std::variant<std::monostate, std::string, std::vector<std::string>>;

struct TokenizerSettings {
  std::map<std::string, Setting> values;  // NAME gives the class.
  // Where a relative path is tried first: the folder of the file that these came from.
  std::filesystem::path folder;
  Limits limits;

  // A YAML mapping, which may be wrapped in one more key such as TOKENIZER. InvalidArgument,
  // with the line, for anything else.
  static absl::StatusOr<TokenizerSettings> Parse(std::string_view yaml);
  static absl::StatusOr<TokenizerSettings> Read(const std::filesystem::path& path,
                                                const Limits& limits = {});
};

struct TokenizerClass {
  struct Key {
    std::string name;
    Setting default_value;
    std::string description;
  };

  std::string name;
  std::vector<Key> keys;
  // Gets every key, with its default where none was given. May be called from any thread.
  std::function<absl::StatusOr<std::shared_ptr<TextEncoder>>(const TokenizerSettings&)> build;

  // YAML that builds this class with its defaults, with a comment on each key.
  std::string Template() const;
};

// May be used from many threads at once, but Add must not overlap with any other call.
class TokenizerRegistry {
 public:
  // With HuggingfaceTokenizer, ClipTokenizer and OpenClipTokenizer, which build a Tokenizer, and
  // PromptConditioner, which builds a Conditioner.
  TokenizerRegistry();

  // AlreadyExists if the name is taken, and InvalidArgument without a name or a `build`.
  absl::Status Add(TokenizerClass added);

  const std::vector<TokenizerClass>& classes() const { return classes_; }
  // NotFound, with the registered names, for an unknown one.
  absl::StatusOr<TokenizerClass> Find(std::string_view name) const;

  // NotFound for an unknown NAME, and InvalidArgument for a key that the class does not have. The
  // result may outlive the registry.
  absl::StatusOr<std::shared_ptr<TextEncoder>> Build(TokenizerSettings settings) const;

 private:
  std::vector<TokenizerClass> classes_;
};

}  // namespace loadcombine
