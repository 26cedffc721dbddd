// Reads the pieces and settings of a SentencePiece .model file.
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
  bool removes_extra_spaces = true;

  static bool Sniff(std::string_view head);

  // Also validates the character map, because the library reads a damaged one out of bounds.
  explicit SentencePieceFile(std::string_view bytes);
};

}  // namespace loadcombine::text
