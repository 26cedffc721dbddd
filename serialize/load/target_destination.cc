// The caller's tensors in host memory. Reads go straight into a row-major one. For any other they
// go into a slot, and are scattered from there.
#include <cstdint>
#include <vector>

#include "core/platform/platform.h"
#include "core/status.h"
#include "serialize/load/destination.h"
#include "serialize/load/strided_layout.h"

namespace loadcombine {
namespace {

// Memory that was never written, as from torch.empty, faults in faster with one call than page by
// page. Only whole pages are asked for, since the others are shared with the caller's neighbours.
absl::Status PopulateIfUntouched(std::span<std::byte> bytes) {
  constexpr std::size_t kMinBytes = 256 << 10;  // Asking costs as much as copying 4 KiB.
  if (bytes.size() < kMinBytes) return absl::OkStatus();
  const std::size_t page = PageBytes();
  bytes = bytes.subspan(-reinterpret_cast<std::uintptr_t>(bytes.data()) % page);
  bytes = bytes.first(bytes.size() - bytes.size() % page);
  return bytes.empty() || IsResident(bytes.data()) ? absl::OkStatus() : PopulatePages(bytes);
}

class TargetDestination final : public Destination {
 public:
  TargetDestination(const LoadOptions& options, Targets targets)
      : Destination(options), targets_(targets) {}

  bool fills_in_place() const override { return true; }

  absl::StatusOr<Layout> ChooseLayout(const Strategy& strategy) const override {
    return Layout{.slot_bytes = strategy.chunk_bytes,
                  .small_chunk_bytes = strategy.small_chunk_bytes};
  }

  absl::Status Reserve(const Batch& /*batch*/, std::size_t workers) override {
    layouts_.reserve(targets_.size());
    for (const TargetTensor* target : targets_) {
      LC_ASSIGN_OR_RETURN(layouts_.emplace_back(), StridedLayout::Of(*target));
    }
    slots_.resize(workers);
    return absl::OkStatus();
  }

  // Every record is a tensor that is copied, so a piece's tensor is also its target's position.
  absl::Status Fill(const Batch& batch, const Chunk& chunk, std::size_t worker,
                    RunReader& reader) override {
    Buffer& slot = slots_[worker];
    const auto is_staged = [&](const Piece& piece) {
      return !layouts_[piece.tensor].is_row_major();
    };
    const auto address_of = [&](const Piece& piece) {
      return is_staged(piece) ? slot.data() + piece.slot_offset
                              : DataOf(piece) + piece.output_offset;
    };

    for (const Piece& piece : chunk.pieces) {
      if (!is_staged(piece)) {
        LC_RETURN_IF_ERROR(PopulateIfUntouched({address_of(piece), piece.output_bytes}));
      } else if (slot.data() == nullptr) {
        LC_ASSIGN_OR_RETURN(slot, AllocateForReads(batch.plan.slot_bytes()));
      }
    }
    LC_RETURN_IF_ERROR(ReadChunk(chunk, reader, address_of));

    for (const Piece& piece : chunk.pieces) {
      if (!is_staged(piece)) continue;
      layouts_[piece.tensor].Scatter({address_of(piece), piece.output_bytes}, piece.output_offset,
                                     DataOf(piece));
    }
    return absl::OkStatus();
  }

  absl::Status CommitBatch(const Batch& /*batch*/) override { return absl::OkStatus(); }

 private:
  std::byte* DataOf(const Piece& piece) const {
    return static_cast<std::byte*>(targets_[piece.tensor]->data);
  }

  Targets targets_;
  std::vector<StridedLayout> layouts_;  // One for each target.
  std::vector<Buffer> slots_;           // One for each worker.
};

}  // namespace

std::unique_ptr<Destination> MakeTargetDestination(const LoadOptions& options, Targets targets) {
  return std::make_unique<TargetDestination>(options, targets);
}

}  // namespace loadcombine
