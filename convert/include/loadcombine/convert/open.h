// Opens a model in any format, however it is packed.
#pragma once

#include "loadcombine/serialize/model.h"

namespace loadcombine {

// OpenModel, and also for the following. Formats are told by content.
//  - safetensors, PyTorch and .pdparams checkpoints, an index of their shards, or their folder. No
//    pickle is run. With a program, a checkpoint gives that program's variables.
//  - gzip files, and tar, tar.gz and zip archives, which are never unpacked to disk. An archive
//    with several models is used as a folder: "models.tar/detector".
//  - a name in the Hugging Face cache, "[hf:]org/name[@revision][:file]", if no local model has
//    that name. Nothing is downloaded.
// The model does not borrow `files`. Beyond OpenModel's errors: DataLoss for a damaged archive or
// pickle, Unimplemented for what is refused by name, and NotFound for an absent `options.entry`.
absl::StatusOr<Model> OpenAnyModel(const std::filesystem::path& path,
                                   const OpenOptions& options = {},
                                   const FileTree& files = LocalFiles());

// An archive or a checkpoint that cannot seek is first read into memory.
absl::StatusOr<Model> OpenAnyModel(const std::shared_ptr<ByteSource>& source,
                                   const OpenOptions& options = {});

}  // namespace loadcombine
