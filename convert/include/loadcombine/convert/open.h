// Opens a model however it is packed.
#pragma once

#include "loadcombine/serialize/model.h"

namespace loadcombine {

// OpenModel, and also for gzip files and for tar, tar.gz and zip archives, which are told by their
// content and never unpacked to disk. An archive with several models is used as a folder:
// "models.tar/detector".
absl::StatusOr<Model> OpenAnyModel(const std::filesystem::path& path,
                                   const OpenOptions& options = {},
                                   const FileTree& files = LocalFiles());

// An archive that cannot seek is first read into memory, since its program may come last.
absl::StatusOr<Model> OpenAnyModel(const std::shared_ptr<ByteSource>& source,
                                   const OpenOptions& options = {});

}  // namespace loadcombine
