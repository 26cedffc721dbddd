// UTF-8, wide strings and NFD. Nothing here reads the locale, and all is thread-safe.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace loadcombine {

// A wide string holds one code point in each element, except on Windows, where it is UTF-16.

// Decodes UTF-8 without losing a byte: one that is not part of a valid sequence becomes the lone
// surrogate U+DC00 + byte, as with Python's "surrogateescape".
std::wstring ToWide(std::string_view bytes);

// The inverse of ToWide. Nothing if `wide` holds any other surrogate or a value above U+10FFFF.
std::optional<std::string> ToUtf8(std::wstring_view wide);

// Canonical decomposition as of Unicode 13, which is what Paddle applies, whatever the version of
// utf8proc. Nothing if `utf8` is not valid.
std::optional<std::wstring> ToNfd(std::string_view utf8);

// Makes bytes from a file safe to show, as valid UTF-8 on one line. Backslashes are doubled;
// controls, invisible formatting characters and invalid bytes become \xNN or \u{NNNN}.
std::string Printable(std::string_view bytes);

}  // namespace loadcombine
