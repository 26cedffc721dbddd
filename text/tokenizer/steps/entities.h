// Decoding HTML's character references, such as "&amp;" and "&#233;".
#pragma once

#include "text/tokenizer/steps/editor.h"

namespace loadcombine::text {

// As a browser does, and Python's html.unescape: some names need no semicolon.
Text DecodeEntities(Text text, Editors& editors);

// As ftfy does: a semicolon is needed, and a name may be in capitals.
Text DecodeClosedEntities(Text text, Editors& editors);

// What U+0080 to U+009F are in Windows-1252, which is nearly always what was meant.
char32_t FromWindows1252(char32_t control);

}  // namespace loadcombine::text
