// Recognises the tensors that are not weights, such as counters and a graph's constants.
#pragma once

#include "convert/compare/numbers.h"

namespace loadcombine {

// In any model: one integer, such as a count of steps, or integers that count up from 0.
// In a graph also: one number, or whole numbers, such as a shape or a mask. Quantised weights,
// which have 8 bits, are not among those.
absl::StatusOr<bool> LooksLikeConstant(const Record& record, bool is_in_graph,
                                       NumberReader& reader);

}  // namespace loadcombine
