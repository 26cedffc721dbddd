// The registry's YAML settings as a source. What they name is searched for in its turn.
#pragma once

#include "text/tokenizer/import/search.h"

namespace loadcombine::text {

// The one kind of source that is told by its name, since YAML can look like any text.
bool NamesSettings(const std::filesystem::path& path);

Found FromSettingsFile(const std::filesystem::path& path, const Wanted& wanted);

}  // namespace loadcombine::text
