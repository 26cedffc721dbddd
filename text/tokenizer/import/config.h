// What transformers keeps beside a tokenizer's main file.
#pragma once

#include "text/tokenizer/definition.h"

namespace loadcombine::text {

// The kinds of tokenizer that can be built without a tokenizer.json.
enum class Family : std::uint8_t { kBert, kGpt2, kRoberta, kClip, kLlama, kT5, kXlmRoberta };

// Each member is null where there is no such file.
struct Config {
  JsonValue tokenizer;       // tokenizer_config.json
  JsonValue special_tokens;  // special_tokens_map.json
  JsonValue added_tokens;    // added_tokens.json
  JsonValue model;           // config.json

  // By the tokenizer's class or else the model's type, if either is stated. One that is not among
  // `possible` is refused by name, since its rules would be guessed.
  std::optional<Family> FamilyAmong(std::initializer_list<Family> possible) const;

  // Adds the tokens that these files add, under their ids.
  void AddTokensTo(Definition& definition) const;

  // As these files name them, or else by the usual names among the added tokens. Also sets the
  // sides that it cuts and pads on.
  void SetRolesOf(Definition& definition) const;

  // What they give for a key such as "unk_token".
  std::optional<std::string> Named(std::string_view key) const;
};

}  // namespace loadcombine::text
