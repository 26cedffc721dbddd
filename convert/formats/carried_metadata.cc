#include "convert/formats/carried_metadata.h"

namespace loadcombine {

Metadata MetadataToCarry(const ModelInfo& index) {
  Metadata metadata = index.metadata;
  metadata.insert(index.context.begin(), index.context.end());
  return metadata;
}

bool HasTorchLayout(const Metadata& metadata) {
  const auto layout = metadata.find(kLayoutKey);
  return layout != metadata.end() && layout->second == kTorchLayout;
}

}  // namespace loadcombine
