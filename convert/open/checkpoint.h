// Opens a file in another framework's format as a model.
#pragma once

#include "loadcombine/serialize/model.h"

namespace loadcombine {

// Where a file lies, and so where its shards and its config.json do.
struct Neighbourhood {
  const FileTree& files;
  std::filesystem::path folder;
};

// Nothing if the file, whose first bytes are `head`, is no checkpoint. A zip must be able to seek;
// any other checkpoint that cannot is read into memory. `beside` may be null.
absl::StatusOr<std::optional<Model>> OpenCheckpoint(const std::shared_ptr<ByteSource>& file,
                                                    std::string_view head,
                                                    const Neighbourhood* beside,
                                                    const OpenOptions& options);

}  // namespace loadcombine
