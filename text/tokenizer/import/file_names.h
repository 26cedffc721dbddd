// File names that a front end needs too, to choose what to download from the hub.
#pragma once

#include <array>

namespace loadcombine::text {

// In the order in which a folder is searched.
inline constexpr std::array kSentencePieceFileNames = {
    "tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "sentencepiece.model"};

}  // namespace loadcombine::text
