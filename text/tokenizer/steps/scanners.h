// The three ways of finding words that nearly all models use, written out for speed.
#pragma once

#include "text/tokenizer/steps/editor.h"

namespace loadcombine::text {

// Each adds the words of `text` that lie in `within`.

// Between white space.
void ScanSpaced(std::string_view text, Span within, Growing<Span>& words);

// The same, with each punctuation mark on its own.
void ScanLikeBert(std::string_view text, Span within, Growing<Span>& words);

// The matches of 's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
void ScanLikeGpt2(std::string_view text, Span within, Growing<Span>& words);

}  // namespace loadcombine::text
