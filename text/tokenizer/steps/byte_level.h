// GPT-2's alphabet, in which each byte is one printable character.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "vocab/utf8.h"

namespace loadcombine::text {

// A printable Latin-1 byte maps to itself, and the other 68 map to U+0100 and up.
inline constexpr std::array<char32_t, 256> kByteCharacters = [] {
  std::array<char32_t, 256> characters{};
  char32_t next = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool is_printable = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
    characters[byte] = is_printable ? byte : next++;
  }
  return characters;
}();

inline char32_t CharacterForByte(char byte) {
  return kByteCharacters[static_cast<std::uint8_t>(byte)];
}

inline std::string ToByteAlphabet(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) AppendUtf8(CharacterForByte(byte), text);
  return text;
}

// Returns nullopt if `text` has a character outside the alphabet.
inline std::optional<std::string> FromByteAlphabet(std::string_view text) {
  static constexpr auto kBytes = [] {
    std::array<int, 0x100 + 68> bytes{};
    bytes.fill(-1);
    for (int byte = 0; byte < 256; ++byte) bytes[kByteCharacters[byte]] = byte;
    return bytes;
  }();
  std::string bytes;
  for (std::size_t at = 0; at < text.size();) {
    const Character c = CharacterAt(text, at);
    if (c.point >= kBytes.size() || kBytes[c.point] < 0) return std::nullopt;
    bytes += static_cast<char>(kBytes[c.point]);
    at += c.bytes;
  }
  return bytes;
}

}  // namespace loadcombine::text
