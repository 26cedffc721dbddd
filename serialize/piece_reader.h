// Gets the bytes of one chunk from their sources into host memory, casting on the way.
#pragma once

#include <absl/functional/function_ref.h>

#include <memory>
#include <span>

#include "serialize/plan.h"

namespace loadcombine {

// One for each worker thread.
class PieceReader {
 public:
  // Writes the output bytes of each piece to where `destination` says.
  absl::Status Read(std::span<const Piece> pieces,
                    absl::FunctionRef<std::byte*(const Piece&)> destination);

 private:
  absl::Status ReadThroughBounce(std::span<const Piece> pieces, std::byte* to);
  absl::Status FillBounce(std::span<const Piece> pieces, std::uint64_t offset);

  // Pieces that need a cast, or are too small for a system call each, pass through here.
  Buffer bounce_;
  const ByteSource* bounced_source_ = nullptr;
  std::uint64_t bounced_begin_ = 0;
  std::uint64_t bounced_end_ = 0;
};

}  // namespace loadcombine
