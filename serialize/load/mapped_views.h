// Payloads as views of mapped files.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {

class SharedMapping;

struct MappedView {
  Buffer bytes;
  std::string_view refusal;  // Why there are none, as in CopiedTensor.
};

// All the loads and lookups of a source share one mapping, since a process can have only so many.
// But no byte of a mapping is given out twice, so a write to one tensor shows in no other: bytes
// that are wanted again come from a further mapping.
//
// A mapping lives as long as its views, and frees each 2 MiB block when the last view of it dies.
// One object of this class serves one load.
class MappedViews {
 public:
  // `bytes` is not 0. Refuses if the source cannot be mapped, the address would not be a multiple
  // of `alignment`, or the process's mappings have used up their budget.
  MappedView Take(const std::shared_ptr<ByteSource>& source, std::uint64_t offset,
                  std::size_t bytes, std::size_t alignment);

 private:
  const ByteSource* source_ = nullptr;      // Of the last call.
  std::shared_ptr<SharedMapping> mapping_;  // What that call used. Null if there was none.
  std::string_view refusal_;                // Why there was none.
};

}  // namespace loadcombine
