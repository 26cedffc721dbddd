// The "normalizer" of a tokenizer.json.
#pragma once

#include "convert/json_value.h"
#include "tokenizer/steps/editor.h"

namespace loadcombine::text {

// None for null.
std::vector<Rewrite> ParseNormalizer(const JsonValue& description);

// Without the white space at the chosen ends.
Text Stripped(Text text, bool left = true, bool right = true);

// Calls `edit(editor, at, character)` for each character, which may cut and put there.
template <typename Edit>
Text EditEach(Text text, Editors& editors, Edit edit) {
  Editor& editor = editors.Start(text);
  for (std::size_t at = 0; at < text.size();) {
    const Character c = CharacterAt(text.bytes, at);
    edit(editor, at, c);
    at += c.bytes;
  }
  return editor.Finish();
}

}  // namespace loadcombine::text
