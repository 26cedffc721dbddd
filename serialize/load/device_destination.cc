// The staging ring. Each worker owns two slots, and reads into one while the copy from the other is
// in flight, so host memory depends on the number of workers and not on the model.
#include <atomic>
#include <limits>
#include <mutex>

#include "core/status.h"
#include "serialize/load/destination.h"

namespace loadcombine {
namespace {

// A stretch of the plan's image that has one allocation on the device.
struct Pack {
  const Transfer* first;
  std::uint64_t bytes;
  Buffer memory;

  std::byte* AddressOf(const Transfer& transfer) const {
    return memory.data() + (transfer.image_offset - first->image_offset);
  }
};

// One call to the device. It spans the padding between the pieces that it joins.
struct Upload {
  const Piece* first;
  std::byte* to;
  std::size_t output_bytes;
};

class Ring final : public Destination {
 public:
  Ring(const Device& device, const Plan& plan, std::size_t workers)
      : device_(device), plan_(plan), lanes_(workers) {
    const std::size_t pack_bytes = device.GetUploadPolicy().pack_bytes;
    for (const Transfer& transfer : plan.transfers()) {
      if (transfer.output_bytes > 0) {
        const std::uint64_t end = transfer.image_offset + transfer.output_bytes;
        if (packs_.empty() || end - packs_.back().first->image_offset > pack_bytes) {
          packs_.push_back({&transfer, 0, {}});
        }
        packs_.back().bytes = end - packs_.back().first->image_offset;
      }
      pack_of_.push_back(packs_.size() - 1);  // Not used for an empty tensor.
    }
  }

  // Allocating can take a fair part of the time that sending does, so the two overlap.
  absl::Status Start() override {
    absl::Status status = WithoutExceptions([&] { return AllocatePacks(); });
    if (!status.ok()) Announce(kFailed);
    return status;
  }

  absl::Status Fill(std::size_t worker, RunReader& reader, std::size_t /*chunk*/,
                    std::span<const Piece> pieces) override {
    Lane& lane = lanes_[worker];
    if (lane.filling.data() == nullptr) {
      const auto turn = TakeTurn();
      LC_ASSIGN_OR_RETURN(lane.filling, device_.AllocateStaging(plan_.slot_bytes()));
    }
    LC_RETURN_IF_ERROR(ReadPieces(reader, pieces, [&](const Piece& piece) {
      return lane.filling.data() + piece.slot_offset;
    }));
    LC_RETURN_IF_ERROR(AwaitPack(pack_of_[pieces.back().tensor]));

    const auto turn = TakeTurn();
    if (lane.sent) LC_RETURN_IF_ERROR(lane.sent());
    std::swap(lane.filling, lane.in_flight);
    for (const Upload& upload : UploadsOf(pieces)) LC_RETURN_IF_ERROR(Send(lane.in_flight, upload));
    LC_ASSIGN_OR_RETURN(lane.sent, device_.Mark());
    return absl::OkStatus();
  }

  absl::Status Finish() override { return packs_.empty() ? absl::OkStatus() : device_.Wait(); }

  std::vector<Buffer> TakeOutputs() override {
    std::vector<Buffer> outputs(pack_of_.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Transfer& transfer = plan_.transfers()[i];
      if (transfer.output_bytes == 0) continue;
      const Pack& pack = packs_[pack_of_[i]];
      outputs[i] = pack.memory.Share(pack.AddressOf(transfer), transfer.output_bytes);
    }
    return outputs;
  }

 private:
  struct Lane {
    Buffer filling;
    Buffer in_flight;
    Fence sent;  // Passed when `in_flight` is free again.
  };

  static constexpr std::size_t kFailed = std::numeric_limits<std::size_t>::max();

  // A context without fences is promised one call at a time.
  std::unique_lock<std::mutex> TakeTurn() {
    return device_.has_fences() ? std::unique_lock<std::mutex>() : std::unique_lock(turn_);
  }

  absl::Status AllocatePacks() {
    for (Pack& pack : packs_) {
      const auto turn = TakeTurn();
      absl::StatusOr<Buffer> memory = device_.Allocate(pack.bytes);
      if (!memory.ok()) {
        return Annotate(Cat(Describe(*pack.first->record), ": the tensors take ",
                            plan_.image_bytes(), " bytes in all"),
                        memory.status());
      }
      pack.memory = *std::move(memory);
      Announce(allocated_ + 1);
    }
    return absl::OkStatus();
  }

  void Announce(std::size_t allocated) {
    allocated_ = allocated;
    allocated_.notify_all();
  }

  absl::Status AwaitPack(std::size_t pack) const {
    for (std::size_t allocated = allocated_; allocated != kFailed; allocated = allocated_) {
      if (allocated > pack) return absl::OkStatus();
      allocated_.wait(allocated);
    }
    return absl::CancelledError("an allocation failed");  // Start's own error comes first.
  }

  // Neighbours travel together if they lie the same way in the slot as in their pack.
  std::vector<Upload> UploadsOf(std::span<const Piece> pieces) const {
    std::vector<Upload> uploads;
    for (const Piece& piece : pieces) {
      const Transfer& transfer = *piece.transfer;
      std::byte* to = packs_[pack_of_[piece.tensor]].AddressOf(transfer) + piece.output_offset;
      const Piece* first = uploads.empty() ? nullptr : uploads.back().first;
      if (first != nullptr && pack_of_[first->tensor] == pack_of_[piece.tensor] &&
          first->transfer->is_cast_on_device == transfer.is_cast_on_device) {
        const auto distance = static_cast<std::size_t>(to - uploads.back().to);
        if (piece.slot_offset - first->slot_offset ==
            distance * (transfer.is_cast_on_device ? 2 : 1)) {
          uploads.back().output_bytes = distance + piece.output_bytes;
          continue;
        }
      }
      uploads.push_back({&piece, to, piece.output_bytes});
    }
    return uploads;
  }

  absl::Status Send(const Buffer& slot, const Upload& upload) const {
    const Transfer& transfer = *upload.first->transfer;
    const std::byte* from = slot.data() + upload.first->slot_offset;
    const absl::Status status =
        transfer.is_cast_on_device
            ? device_.CopyToDeviceAsHalf(upload.to, from,
                                         upload.output_bytes / transfer.conversion.to_size())
            : device_.CopyToDevice(upload.to, from, upload.output_bytes);
    return status.ok() ? status : Annotate(Describe(*transfer.record), status);
  }

  Device device_;
  const Plan& plan_;
  std::mutex turn_;
  std::vector<Pack> packs_;
  std::vector<std::size_t> pack_of_;        // For each transfer.
  std::atomic<std::size_t> allocated_ = 0;  // How many packs have memory, or kFailed.
  std::vector<Lane> lanes_;
};

}  // namespace

std::unique_ptr<Destination> DeviceDestination(const Device& device, const Plan& plan,
                                               std::size_t workers) {
  return std::make_unique<Ring>(device, plan, workers);
}

}  // namespace loadcombine
