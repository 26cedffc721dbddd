#include <algorithm>

#include "core/status.h"
#include "serialize/format/block_sums.h"
#include "serialize/load/destination.h"

namespace loadcombine {
namespace {

class IntoSums final : public Destination {
 public:
  // `sums` has one for each block of the plan's image.
  IntoSums(const Plan& plan, Buffer sums, std::size_t workers)
      : plan_(plan), sums_(std::move(sums)), slots_(workers) {}

  absl::Status Fill(std::size_t worker, RunReader& reader, std::size_t /*chunk*/,
                    std::span<const Piece> pieces) override {
    Buffer& slot = slots_[worker];
    if (slot.data() == nullptr) {
      LC_ASSIGN_OR_RETURN(slot, AllocateForReads(plan_.slot_bytes()));
    }
    const auto staged = [&](const Piece& piece) { return slot.data() + piece.slot_offset; };
    LC_RETURN_IF_ERROR(ReadPieces(reader, pieces, staged));
    for (const Piece& piece : pieces) {
      const std::size_t first = piece.output_offset / kChecksumBlockBytes;
      std::uint64_t* sums = SumsOf(*piece.transfer) + first;
      if (const BlockChecksums* seal = piece.transfer->record->seal.get()) {
        std::copy_n(&seal->block_sums[first], BlockCount(piece.output_bytes), sums);
      } else {
        SumBlocks({staged(piece), piece.output_bytes}, sums);
      }
    }
    return absl::OkStatus();
  }

  std::vector<Buffer> TakeOutputs() override {
    std::vector<Buffer> outputs;
    for (const Transfer& transfer : plan_.transfers()) {
      outputs.push_back(sums_.Share(reinterpret_cast<std::byte*>(SumsOf(transfer)),
                                    BlockCount(transfer.output_bytes) * sizeof(std::uint64_t)));
    }
    return outputs;
  }

 private:
  std::uint64_t* SumsOf(const Transfer& transfer) const {
    return reinterpret_cast<std::uint64_t*>(sums_.data()) +
           transfer.image_offset / kChecksumBlockBytes;
  }

  const Plan& plan_;
  Buffer sums_;
  std::vector<Buffer> slots_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Destination>> SumsDestination(const Plan& plan,
                                                             std::size_t workers) {
  LC_ASSIGN_OR_RETURN(Buffer sums,
                      CPUContext::Allocate(BlockCount(plan.image_bytes()) * sizeof(std::uint64_t)));
  return std::make_unique<IntoSums>(plan, std::move(sums), workers);
}

}  // namespace loadcombine
