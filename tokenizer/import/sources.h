// From whatever a person names to a definition. Files are told by content.
#pragma once

#include "loadcombine/tokenizer/tokenizer.h"
#include "tokenizer/definition.h"

namespace loadcombine::text {

struct Wanted {
  const TokenizerOptions& options;
  // For the conditioner: in a folder, a SentencePiece model comes before a tokenizer.json, and one
  // whose family is not stated is Llama's.
  bool is_for_llama = false;
};

struct Found {
  std::string name;  // For messages, and safe to print.
  Definition definition;
};

Found FindDefinition(const std::filesystem::path& path, const Wanted& wanted);
Found FindDefinition(const std::shared_ptr<ByteSource>& source, const Wanted& wanted);
Found FindDefinition(const Model& model, const Wanted& wanted);

// The one kind of source that is told by its name, since YAML can look like any text.
bool NamesSettings(const std::filesystem::path& path);

// Errors name the source.
std::shared_ptr<const Pipeline> Compile(Found found);

}  // namespace loadcombine::text
