// What diff prints.
#pragma once

#include <string>

#include "loadcombine/convert/diff.h"

namespace loadcombine::cli {

std::string ComparisonAsText(const Comparison& comparison);
std::string ComparisonAsJson(const Comparison& comparison);

}  // namespace loadcombine::cli
