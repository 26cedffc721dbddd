// Tells a tokenizer's own files by their content, and hands each to its importer.
#pragma once

#include "text/tokenizer/import/search.h"

namespace loadcombine::text {

// Nothing for any other file, which may be a model. With a `path`, the files beside it are read
// too.
std::optional<Found> FromOwnFile(const std::shared_ptr<ByteSource>& file,
                                 const std::optional<std::filesystem::path>& path,
                                 const Wanted& wanted);

}  // namespace loadcombine::text
