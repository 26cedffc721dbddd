// From whatever a person names to a definition: a file, a folder, a hub name or a model.
#pragma once

#include "text/tokenizer/import/search.h"

namespace loadcombine::text {

Found FindDefinition(const std::filesystem::path& path, const Wanted& wanted);
Found FindDefinition(const std::shared_ptr<ByteSource>& source, const Wanted& wanted);
Found FindDefinition(const Model& model, const Wanted& wanted);

}  // namespace loadcombine::text
