// What is known of a model besides its tensors, and is copied into a converted file.
#pragma once

#include "serialize/model/index.h"

namespace loadcombine {

// The keys of ModelInfo::context. The layout says which axis of a linear layer's weight is which.
inline constexpr const char* kConfigKey = "config";
inline constexpr const char* kLayoutKey = "linear_layout";
inline constexpr const char* kTorchLayout = "out_in";
inline constexpr const char* kPaddleLayout = "in_out";
inline constexpr const char* kOtherLayout = "custom";

// What a converted file should carry: the model's metadata, and then what else is known of it.
inline Metadata MetadataToCarry(const ModelInfo& info) {
  Metadata metadata = info.metadata;
  metadata.insert(info.context.begin(), info.context.end());
  return metadata;
}

// After matrices were transposed. The "format" of safetensors would name the old layout's
// framework.
inline void SetLayout(ModelInfo& info, const std::string& layout) {
  info.metadata[kLayoutKey] = layout;
  std::erase_if(info.metadata, [&](const auto& entry) {
    const bool is_paddle = entry.second == "paddle" || entry.second == "pd";
    return entry.first == "format" && (layout == kTorchLayout ? is_paddle : entry.second == "pt");
  });
}

// For weights on their way to Paddle. A square matrix fits either way, so no check would show it.
inline bool HasTorchLayout(const Metadata& metadata) {
  const auto layout = metadata.find(kLayoutKey);
  return layout != metadata.end() && layout->second == kTorchLayout;
}

inline constexpr std::string_view kTorchLayoutWarning =
    "the weights of linear layers are out by in, as PyTorch has them, and Paddle's are in by out; "
    "a table with transpose rules turns them";

}  // namespace loadcombine
