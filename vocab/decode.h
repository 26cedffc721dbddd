// ToWide and ToNfd for a caller that reuses its string. Each replaces what `out` held.
#pragma once

#include <string>
#include <string_view>

namespace loadcombine {

void DecodeExactly(std::string_view bytes, std::wstring& out);

// False if `utf8` is not valid.
bool DecodeToNfd(std::string_view utf8, std::wstring& out);

}  // namespace loadcombine
