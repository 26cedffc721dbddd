// The release of the library.
#pragma once

#include <string_view>

namespace loadcombine {

// The build reads the version from this line.
inline constexpr std::string_view kVersion = "0.2.0";

}  // namespace loadcombine
