// The cleaning modes, as OpenCLIP has them: docs/tokenizer-registry.md.
#pragma once

#include "loadcombine/tokenizer/tokenizer.h"
#include "text/tokenizer/steps/editor.h"

namespace loadcombine::text {

std::string_view NameOf(Cleaning mode);

std::vector<Rewrite> CleaningSteps(Cleaning mode);

}  // namespace loadcombine::text
