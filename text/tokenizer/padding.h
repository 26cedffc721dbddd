// Bringing encodings to one length, each by itself or as the rows of a matrix.
#pragma once

#include <span>
#include <vector>

#include "loadcombine/tokenizer/encoding.h"

namespace loadcombine::text {

// Refuses a length that can only be a slip.
void CheckPadding(const Padding& padding);

// Does nothing unless `options` have padding. A longer encoding stays as it is.
void PadAsAsked(std::span<Encoding> encodings, const EncodeOptions& options, const SpecialIds& ids);

// If `options` have no padding, rows are padded to the longest on `usual_side`.
TokenMatrix MatrixOf(std::vector<Encoding> encodings, const EncodeOptions& options,
                     const SpecialIds& ids, Side usual_side);

}  // namespace loadcombine::text
