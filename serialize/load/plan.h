// The pipeline's second step: lay the tensors out, and cut the work into even chunks.
#pragma once

#include <absl/status/statusor.h>

#include <algorithm>
#include <span>
#include <vector>

#include "core/cast/cast.h"
#include "core/memory/arena.h"
#include "loadcombine/serialize/load.h"

namespace loadcombine {

// The cast that `options` ask for.
absl::StatusOr<Conversion> ConversionFor(DataType stored, const LoadOptions& options);

// One tensor's way from its source to its output.
struct Transfer {
  const Record* record;
  Conversion conversion;
  std::uint64_t image_offset;
  std::uint64_t output_bytes;
  bool is_cast_on_device;
  Conversion on_host;  // What happens as it is read: a copy, if the device casts.
};

// The part of a transfer that falls in one chunk. Never empty, and whole elements only.
struct Piece {
  const Transfer* transfer;
  std::size_t tensor;           // The position of `transfer` in the plan.
  std::uint64_t source_offset;  // Within the tensor, as stored.
  std::size_t source_bytes;
  std::uint64_t output_offset;  // Within the tensor.
  std::size_t output_bytes;
  std::size_t slot_offset;  // Where it goes if its chunk is staged.
};

struct Layout {
  std::size_t slot_bytes = Arena::kBlockBytes;  // The room that one chunk may take in host memory.
  std::size_t alignment = kBufferAlignment;
  bool cast_on_device = false;
  // Starts a large tensor as far into a disk block as it is in its file, if that is an aligned
  // place.
  bool mirrors_disk_blocks = false;
  // In place of `slot_bytes`, if the image is small enough for an arena on the heap.
  std::optional<std::size_t> small_chunk_bytes;
};

// The outputs are laid end to end, each aligned, in an "image", and chunks are cut from that image
// with no regard to where tensors end. Work is then even however uneven the tensors are, and each
// block of an arena is touched by one thread only.
class Plan {
 public:
  // Borrows the records, which are not vocabularies.
  static absl::StatusOr<Plan> For(std::span<const Record* const> records,
                                  const LoadOptions& options, const Layout& layout);

  std::span<const Transfer> transfers() const { return transfers_; }
  std::uint64_t image_bytes() const { return image_bytes_; }
  std::size_t chunk_bytes() const { return chunk_bytes_; }
  std::size_t chunk_count() const { return (image_bytes_ + chunk_bytes_ - 1) / chunk_bytes_; }
  // Enough to stage any chunk.
  std::size_t slot_bytes() const {
    return std::min<std::uint64_t>(chunk_bytes_, image_bytes_) * spread_;
  }

  // In file order.
  std::vector<Piece> PiecesOf(std::size_t chunk) const;

 private:
  std::vector<Transfer> transfers_;
  std::uint64_t image_bytes_ = 0;
  std::size_t chunk_bytes_ = 0;
  std::size_t spread_ = 1;  // Bytes of a slot for each byte of the image.
};

}  // namespace loadcombine
