// Finds and describes the elements in which two tensors differ.
#pragma once

#include <optional>
#include <string>

#include "loadcombine/testing/compare.h"

namespace loadcombine_testing {

// Both are on the host, with one dtype and shape. Nothing if all match.
std::optional<std::string> DescribeDifferentElements(const loadcombine::DenseTensor& actual,
                                                     const loadcombine::DenseTensor& expected,
                                                     const std::optional<Tolerance>& tolerance);

}  // namespace loadcombine_testing
