// What a search for a tokenizer is given, what it gives back, and how it looks at files.
#pragma once

#include <filesystem>

#include "loadcombine/tokenizer/tokenizer.h"
#include "text/tokenizer/definition.h"

namespace loadcombine::text {

struct Wanted {
  const TokenizerOptions& options;
  // For the conditioner: in a folder, a SentencePiece model comes before a tokenizer.json, and one
  // whose family is not stated is Llama's.
  bool is_for_llama = false;

  // For a source that the option does not apply to. Each passes if it is not set.
  void RefuseLowercase() const;
  void RefuseVocabulary() const;
};

struct Found {
  std::string name;  // For messages, and safe to print.
  Definition definition;
};

bool IsThere(const std::filesystem::path& path);
std::string ContentOf(const std::filesystem::path& path, const Limits& limits);

// Marks the refusal as one that a download may cure.
[[noreturn]] void RefuseAsAbsent(std::string_view message);

}  // namespace loadcombine::text
