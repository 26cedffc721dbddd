#include "serialize/destination.h"

#include <array>
#include <mutex>

#include "core/arena.h"
#include "core/status.h"

namespace loadcombine {
namespace {

// Reads straight into the outputs.
class HostDestination final : public Destination {
 public:
  // `arena` is null if the outputs come from elsewhere.
  HostDestination(std::vector<Buffer> outputs, std::shared_ptr<Arena> arena)
      : outputs_(std::move(outputs)), arena_(std::move(arena)) {}

  absl::Status Fill(std::size_t /*worker*/, PieceReader& reader, std::size_t chunk,
                    std::span<const Piece> pieces) override {
    if (arena_) LC_RETURN_IF_ERROR(arena_->Prepare(chunk));
    return reader.Read(pieces, [&](const Piece& piece) {
      return outputs_[piece.tensor].data() + piece.output_offset;
    });
  }

  absl::StatusOr<std::vector<Buffer>> Finish() override { return std::move(outputs_); }

 private:
  std::vector<Buffer> outputs_;
  std::shared_ptr<Arena> arena_;
};

// Reads a chunk into `slot`, which it first grows with memory from `device` if need be.
absl::Status Stage(const Device& device, std::mutex& device_mutex, PieceReader& reader,
                   std::span<const Piece> pieces, Buffer& slot) {
  const std::size_t bytes = pieces.back().chunk_offset + pieces.back().output_bytes;
  if (slot.size() < bytes) {
    const std::lock_guard lock(device_mutex);
    // Whole slots serve all later chunks; a load that is smaller needs no more than its size.
    LC_ASSIGN_OR_RETURN(
        slot, device.AllocateStaging(bytes > Plan::kChunkBytes / 2 ? Plan::kChunkBytes : bytes));
  }
  return reader.Read(pieces, [&](const Piece& piece) { return slot.data() + piece.chunk_offset; });
}

// Each worker has two staging slots, and fills one while the copy from the other is in flight.
class DeviceDestination final : public Destination {
 public:
  DeviceDestination(const Device& device, std::vector<Buffer> outputs, std::size_t workers)
      : device_(device), outputs_(std::move(outputs)), slots_(workers) {}

  absl::Status Fill(std::size_t worker, PieceReader& reader, std::size_t /*chunk*/,
                    std::span<const Piece> pieces) override {
    auto& [filling, in_flight] = slots_[worker];
    LC_RETURN_IF_ERROR(Stage(device_, mutex_, reader, pieces, filling));
    const std::lock_guard lock(mutex_);
    LC_RETURN_IF_ERROR(device_.Wait());
    std::swap(filling, in_flight);
    for (const Piece& piece : pieces) {
      const absl::Status status =
          device_.CopyToDevice(outputs_[piece.tensor].data() + piece.output_offset,
                               in_flight.data() + piece.chunk_offset, piece.output_bytes);
      if (!status.ok()) return Within(Describe(*piece.transfer->record), status);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Buffer>> Finish() override {
    LC_RETURN_IF_ERROR(device_.Wait());
    return std::move(outputs_);
  }

 private:
  Device device_;
  std::mutex mutex_;
  std::vector<Buffer> outputs_;
  std::vector<std::array<Buffer, 2>> slots_;
};

class NoDestination final : public Destination {
 public:
  explicit NoDestination(std::size_t workers) : slots_(workers) {}

  absl::Status Fill(std::size_t worker, PieceReader& reader, std::size_t /*chunk*/,
                    std::span<const Piece> pieces) override {
    return Stage(Device(), mutex_, reader, pieces, slots_[worker]);
  }

  absl::StatusOr<std::vector<Buffer>> Finish() override { return std::vector<Buffer>(); }

 private:
  std::mutex mutex_;
  std::vector<Buffer> slots_;
};

absl::StatusOr<Buffer> AllocateOn(const Device& device, std::size_t bytes) {
  LC_ASSIGN_OR_RETURN(Buffer buffer, device.Allocate(bytes));
  if (buffer.size() >= bytes) return buffer;
  return absl::InternalError(Cat("the context gave ", buffer.size(), " bytes for ", bytes));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Destination>> Destination::On(const Device& device, const Plan& plan,
                                                             std::size_t workers) {
  std::shared_ptr<Arena> arena;
  if (device.is_cpu_context() && plan.image_bytes() > 0) {
    auto created = Arena::Create(plan.image_bytes());
    if (!created.ok()) return Within(plan.transfers()[0].record->source->name(), created.status());
    arena = *std::move(created);
  }
  std::vector<Buffer> outputs;
  outputs.reserve(plan.transfers().size());
  for (const Transfer& transfer : plan.transfers()) {
    absl::StatusOr<Buffer> output = Buffer();
    if (transfer.output_bytes > 0) {
      output = arena ? arena->Take(transfer.image_offset, transfer.output_bytes)
                     : AllocateOn(device, transfer.output_bytes);
    }
    if (!output.ok()) return Within(Describe(*transfer.record), output.status());
    outputs.push_back(*std::move(output));
  }
  if (device.GetPlace().is_cpu()) {
    return std::make_unique<HostDestination>(std::move(outputs), std::move(arena));
  }
  return std::make_unique<DeviceDestination>(device, std::move(outputs), workers);
}

std::unique_ptr<Destination> Destination::Nowhere(std::size_t workers) {
  return std::make_unique<NoDestination>(workers);
}

}  // namespace loadcombine
