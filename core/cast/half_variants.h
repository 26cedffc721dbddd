// float32 to float16, once for each instruction set. This file and its source need only Eigen, so
// that they cross-compile on their own.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace loadcombine {

// Converts `count` elements. Neither pointer need be aligned, and the ranges must not overlap.
using CastFunction = void (*)(const std::byte* from, std::byte* to, std::size_t count);

struct HalfVariant {
  std::string_view name;
  CastFunction cast;
};

// The variants that this CPU can run, fastest first. The last is "portable".
std::span<const HalfVariant> HalfVariants();

// The first of them, or the one that the environment variable LOADCOMBINE_CAST names. Null if it
// names none of them. Decided on first use.
const HalfVariant* ActiveHalfVariant();

}  // namespace loadcombine
