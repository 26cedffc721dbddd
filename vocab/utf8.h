// Iterating over UTF-8. Unless a function says otherwise, its text must be valid.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace loadcombine {

inline constexpr char32_t kReplacementCharacter = 0xFFFD;

struct Character {
  char32_t point;
  std::uint32_t bytes;
};

inline bool IsContinuation(char byte) { return (static_cast<std::uint8_t>(byte) & 0xC0) == 0x80; }

inline Character CharacterAt(std::string_view text, std::size_t at) {
  const auto* p = reinterpret_cast<const std::uint8_t*>(text.data()) + at;
  const char32_t lead = p[0];
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xE0) return {(lead & 0x1F) << 6 | (p[1] & 0x3F), 2};
  if (lead < 0xF0) return {(lead & 0x0F) << 12 | (p[1] & 0x3F) << 6 | (p[2] & 0x3F), 3};
  return {(lead & 0x07) << 18 | (p[1] & 0x3F) << 12 | (p[2] & 0x3F) << 6 | (p[3] & 0x3F), 4};
}

// The character that ends at `at`, which is above 0.
inline Character CharacterBefore(std::string_view text, std::size_t at) {
  --at;
  while (IsContinuation(text[at])) --at;
  return CharacterAt(text, at);
}

inline std::size_t CountCharacters(std::string_view text) {
  std::size_t count = 0;
  for (const char byte : text) count += IsContinuation(byte) ? 0 : 1;
  return count;
}

// `out` has room for four bytes. Returns how many were written.
inline std::size_t WriteUtf8(char32_t point, char* out) {
  const std::size_t bytes = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
  for (std::size_t i = bytes - 1; i > 0; --i, point >>= 6)
    out[i] = static_cast<char>(0x80 | (point & 0x3F));
  out[0] = static_cast<char>(bytes == 1 ? point : (0xFF00 >> bytes) | point);
  return bytes;
}

inline void AppendUtf8(char32_t point, std::string& out) {
  char bytes[4];
  out.append(bytes, WriteUtf8(point, bytes));
}

// The next four take any bytes.

// Where the first invalid sequence starts.
std::optional<std::size_t> FindInvalidUtf8(std::string_view bytes);

// Replaces each maximal subpart of an invalid sequence with U+FFFD, as Unicode recommends.
std::string WithValidUtf8(std::string_view bytes);

// ToWide and ToNfd for a caller that reuses its string. Each replaces what `out` held. DecodeToNfd
// returns false if `utf8` is not valid.
void DecodeExactly(std::string_view bytes, std::wstring& out);
bool DecodeToNfd(std::string_view utf8, std::wstring& out);

// ToUtf8 for code points, whatever the size of a wide character.
std::optional<std::string> EncodeExactly(std::u32string_view points);

// Turns offsets in bytes into offsets in code points. A call takes time in proportion to the
// distance from the previous offset.
class CodePointCounter {
 public:
  explicit CodePointCounter(std::string_view text) : text_(text) {}

  std::size_t At(std::size_t offset) {
    for (; offset_ < offset; ++offset_) count_ += IsContinuation(text_[offset_]) ? 0 : 1;
    for (; offset_ > offset; --offset_) count_ -= IsContinuation(text_[offset_ - 1]) ? 0 : 1;
    return count_;
  }

 private:
  std::string_view text_;
  std::size_t offset_ = 0;
  std::size_t count_ = 0;
};

}  // namespace loadcombine
