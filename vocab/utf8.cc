#include "vocab/utf8.h"

namespace loadcombine {
namespace {

struct Sequence {
  std::size_t bytes;
  bool is_whole;
};

// By table 3-7 of the Unicode standard.
Sequence SequenceAt(std::string_view bytes, std::size_t at) {
  const auto lead = static_cast<std::uint8_t>(bytes[at]);
  if (lead < 0xC2 || lead > 0xF4) return {1, lead < 0x80};
  const std::size_t wanted = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  std::uint8_t least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  std::uint8_t most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  std::size_t count = 1;
  for (; count < wanted && at + count < bytes.size(); ++count, least = 0x80, most = 0xBF) {
    const auto next = static_cast<std::uint8_t>(bytes[at + count]);
    if (next < least || next > most) break;
  }
  return {count, count == wanted};
}

}  // namespace

std::optional<std::size_t> FindInvalidUtf8(std::string_view bytes) {
  for (std::size_t at = 0; at < bytes.size();) {
    const Sequence sequence = SequenceAt(bytes, at);
    if (!sequence.is_whole) return at;
    at += sequence.bytes;
  }
  return std::nullopt;
}

std::string WithValidUtf8(std::string_view bytes) {
  std::string text;
  for (std::size_t at = 0; at < bytes.size();) {
    const Sequence sequence = SequenceAt(bytes, at);
    if (sequence.is_whole) {
      text += bytes.substr(at, sequence.bytes);
    } else {
      AppendUtf8(kReplacementCharacter, text);
    }
    at += sequence.bytes;
  }
  return text;
}

}  // namespace loadcombine
