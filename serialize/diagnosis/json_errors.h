// Says where a text is not JSON, which simdjson does not.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace loadcombine {

// The offset of the first error, or the size of a text that ends too early. Nothing if the syntax
// is right, or in a build without nlohmann-json.
std::optional<std::size_t> FindJsonError(std::string_view text);

// Such as "unexpected `]` at line 3, column 7 (offset 41)". Safe to print.
std::string DescribeJsonErrorAt(std::string_view text, std::size_t offset);

}  // namespace loadcombine
