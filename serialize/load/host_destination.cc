#include "core/memory/arena.h"
#include "core/status.h"
#include "core/stopwatch.h"
#include "serialize/load/destination.h"

namespace loadcombine {
namespace {

class IntoOutputs final : public Destination {
 public:
  // `arena` is null if the outputs come from elsewhere.
  IntoOutputs(std::vector<Buffer> outputs, std::shared_ptr<Arena> arena, std::size_t chunk_bytes)
      : outputs_(std::move(outputs)), arena_(std::move(arena)), chunk_bytes_(chunk_bytes) {}

  absl::Status Fill(std::size_t /*worker*/, RunReader& reader, std::size_t chunk,
                    std::span<const Piece> pieces) override {
    if (arena_) {
      Stopwatch stopwatch;
      LC_RETURN_IF_ERROR(arena_->Prepare(chunk * chunk_bytes_, chunk_bytes_));
      page_nanoseconds_ += stopwatch.Lap().count();
    }
    return ReadPieces(reader, pieces, [&](const Piece& piece) {
      return outputs_[piece.tensor].data() + piece.output_offset;
    });
  }

  std::chrono::nanoseconds page_time() const override {
    return std::chrono::nanoseconds(page_nanoseconds_);
  }

  bool is_reload() const override { return arena_ && arena_->is_reload(); }

  std::vector<Buffer> TakeOutputs() override { return std::move(outputs_); }

 private:
  std::vector<Buffer> outputs_;
  std::shared_ptr<Arena> arena_;
  std::size_t chunk_bytes_;
  std::atomic<std::int64_t> page_nanoseconds_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Destination>> HostDestination(const LoadOptions& options,
                                                             const Plan& plan) {
  const Device& device = options.device;
  std::shared_ptr<Arena> arena;
  if (device.is_cpu_context() && plan.image_bytes() > 0) {
    auto created = Arena::Create(plan.image_bytes(), options.use_reload_history);
    if (!created.ok())
      return Annotate(plan.transfers()[0].record->source->name(), created.status());
    arena = *std::move(created);
  }
  std::vector<Buffer> outputs;
  outputs.reserve(plan.transfers().size());
  for (const Transfer& transfer : plan.transfers()) {
    absl::StatusOr<Buffer> output = Buffer();
    if (transfer.output_bytes > 0) {
      output = arena ? arena->Take(transfer.image_offset, transfer.output_bytes)
                     : device.Allocate(transfer.output_bytes);
    }
    if (!output.ok()) return Annotate(Describe(*transfer.record), output.status());
    outputs.push_back(*std::move(output));
  }
  return std::make_unique<IntoOutputs>(std::move(outputs), std::move(arena), plan.chunk_bytes());
}

}  // namespace loadcombine
