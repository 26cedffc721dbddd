// The patterns of a tokenizer.json are written for Oniguruma, and run by PCRE2.
#pragma once

#include <string>

#include "text/json_value.h"

namespace loadcombine::text {

// A pattern with the same meaning. Throws for syntax that PCRE2 would read differently.
std::string TranslateToPcre2(const JsonValue& regex);

}  // namespace loadcombine::text
