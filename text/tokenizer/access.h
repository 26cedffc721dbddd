// The library's own way between a definition and a Tokenizer, which hides its pipeline from users.
#pragma once

#include "text/tokenizer/import/search.h"

namespace loadcombine::text {

struct TokenizerAccess {
  // Errors name the source.
  static Tokenizer Compile(Found found);

  // Lives as long as any copy of `tokenizer`.
  static const Definition& DefinitionOf(const Tokenizer& tokenizer);
};

}  // namespace loadcombine::text
