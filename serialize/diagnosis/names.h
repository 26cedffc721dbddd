// Names in messages.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {

inline constexpr std::size_t kMaxNamesShown = 32;

// "a, b and c", or "a, b and 7 more" beyond `max_shown`. Safe to print.
std::string ListOfNames(std::span<const std::string> names, std::size_t max_shown = kMaxNamesShown);

// The path that a file's source is named after, without the escapes that make it safe to print.
std::filesystem::path PathInNameOf(const ByteSource& source);

}  // namespace loadcombine
