#include "convert/open/suffixes.h"

#include <algorithm>

namespace loadcombine {
namespace {

bool EndsWithAny(const std::filesystem::path& path, std::initializer_list<const char*> suffixes) {
  return std::any_of(suffixes.begin(), suffixes.end(),
                     [&](const char* suffix) { return path.native().ends_with(suffix); });
}

}  // namespace

bool HasCheckpointName(const std::filesystem::path& path) {
  return EndsWithAny(
      path, {".safetensors", ".pdparams", ".pt", ".pth", ".ckpt", "model.bin", kIndexSuffix});
}

bool HasOtherFormatName(const std::filesystem::path& path) {
  return EndsWithAny(path, {".gguf", ".gz", ".h5", ".json", ".npy", ".npz", ".onnx", ".pdmodel",
                            ".pdopt", ".pkl", ".safetensor", ".tar", ".tgz", ".zip"});
}

}  // namespace loadcombine
