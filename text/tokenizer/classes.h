// The classes that every registry starts with.
#pragma once

#include "loadcombine/tokenizer/registry.h"

namespace loadcombine::text {

std::vector<TokenizerClass> BuiltInClasses();

}  // namespace loadcombine::text
