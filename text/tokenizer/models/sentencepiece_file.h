// What a SentencePiece .model file says of itself.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace loadcombine::text {

// Borrows the bytes.
struct SentencePieceFile {
  std::vector<std::string_view> pieces;  // By the library's ids.
  std::vector<std::string_view> controls;
  std::optional<std::string_view> unknown, start, end, pad;
  bool adds_dummy_prefix = true;
  bool squeezes_spaces = true;

  static bool StartsLikeOne(std::string_view head);

  // Also checks the character map, which the library would read outside of if it were damaged.
  explicit SentencePieceFile(std::string_view bytes);
};

}  // namespace loadcombine::text
