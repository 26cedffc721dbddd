// The tokens <0x00> to <0xFF>, which spell what a vocabulary has no token for.
#pragma once

#include <absl/strings/str_format.h>

#include <array>

#include "text/lexicon.h"

namespace loadcombine::text {

class ByteFallback {
 public:
  ByteFallback(const Lexicon& lexicon, bool is_on) {
    for (std::size_t byte = 0; byte < ids_.size(); ++byte)
      ids_[byte] = is_on ? lexicon.IdOf(absl::StrFormat("<0x%02X>", byte)).value_or(-1) : -1;
  }

  bool CanSpell(std::string_view bytes) const {
    return std::ranges::all_of(bytes, [this](char byte) { return IdOf(byte) >= 0; });
  }
  std::int32_t IdOf(char byte) const { return ids_[static_cast<std::uint8_t>(byte)]; }

 private:
  std::array<std::int32_t, 256> ids_;
};

}  // namespace loadcombine::text
