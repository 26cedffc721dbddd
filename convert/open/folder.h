// Finds a checkpoint among the files of a folder, by their names.
#pragma once

#include <array>

#include "loadcombine/serialize/file_tree.h"

namespace loadcombine {

// Of transformers, PaddleNLP and diffusers, best first. Each may be an index of shards instead.
inline constexpr std::array kUsualCheckpointNames = {"model.safetensors", "pytorch_model.bin",
                                                     "model_state.pdparams",
                                                     "diffusion_pytorch_model.safetensors"};

// The file with the first of the usual names, or else the only checkpoint, which is never a shard.
// Nothing if there is none, or if the folder has an exported Paddle model's parameters.
absl::StatusOr<std::optional<std::filesystem::path>> FindCheckpointIn(
    const std::filesystem::path& folder, const FileTree& files);

}  // namespace loadcombine
