// Finds the payloads that can be used where they lie in a mapping of their file.
#pragma once

#include "loadcombine/core/buffer.h"
#include "loadcombine/serialize/record.h"

namespace loadcombine {

// One for each load, so that what is written to one load's tensors shows in no other's.
class Mapper {
 public:
  // Nothing unless the bytes to load are contiguous, aligned, and in a source that can be mapped.
  std::optional<Buffer> ViewOf(const Record& record);

 private:
  const ByteSource* source_ = nullptr;
  std::optional<Buffer> mapping_;
};

}  // namespace loadcombine
