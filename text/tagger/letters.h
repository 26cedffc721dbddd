// The alphabets that word splitting and word shapes know.
#pragma once

namespace loadcombine::tagging {

// Both references match without regard to case, which lets in the few rare letters at the ends.

inline bool IsRussian(char32_t c) {
  return (c >= U'А' && c <= U'я') || c == U'ё' || c == U'Ё' || (c >= 0x1C80 && c <= 0x1C86);
}

inline bool IsLatin(char32_t c) {
  return (c | 0x20) - 'a' < 26 || c == U'İ' || c == U'ı' || c == U'ſ' || c == 0x212A;
}

}  // namespace loadcombine::tagging
