// The "normalizer" of a tokenizer.json.
#pragma once

#include "text/json_value.h"
#include "text/tokenizer/steps/editor.h"

namespace loadcombine::text {

// None for null.
std::vector<Rewrite> ParseNormalizer(const JsonValue& description);

// Without the white space at the chosen ends.
Text Stripped(Text text, bool left = true, bool right = true);

}  // namespace loadcombine::text
