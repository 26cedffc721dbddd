// New tensors in host memory: parts of one arena, views of a mapped file, or a context's buffers.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <numeric>
#include <utility>

#include "core/interruption.h"
#include "core/memory/arena.h"
#include "core/status.h"
#include "core/stopwatch.h"
#include "serialize/format/runs.h"
#include "serialize/load/destination.h"
#include "serialize/load/mapped_views.h"

namespace loadcombine {
namespace {

class HostDestination final : public Destination {
 public:
  HostDestination(const LoadOptions& options, std::weak_ptr<BlockPool> pool)
      : Destination(options), pool_(std::move(pool)) {}

  MappedView Map(const Record& record) override {
    if (!options().device.is_cpu_context()) return Destination::Map(record);
    const Runs runs(record);
    if (!runs.is_contiguous()) return {.refusal = "it is a slice with gaps"};
    return views_.Take(
        record.source, record.offset + runs.OffsetOf(0), LoadedBytes(record),
        std::lcm(std::max<std::size_t>(options().map_alignment, 1), SizeOf(record.dtype)));
  }

  bool allocates_on_host() const override { return true; }
  bool fills_in_place() const override { return true; }

  absl::StatusOr<Layout> ChooseLayout(const Strategy& strategy) const override {
    return Layout{.slot_bytes = strategy.chunk_bytes,
                  .matches_disk_alignment = strategy.method != ReadMethod::kBuffered,
                  .small_chunk_bytes = strategy.small_chunk_bytes};
  }

  std::uint64_t HostBytes(const Batch& batch) const override {
    return Destination::HostBytes(batch) + batch.plan.image_bytes();
  }

  absl::Status Reserve(const Batch& batch, std::size_t /*workers*/) override {
    const Plan& plan = batch.plan;
    if (options().device.is_cpu_context() && plan.image_bytes() > 0) {
      auto created = Arena::Create(plan.image_bytes(), options().use_reload_history, pool_);
      if (!created.ok())
        return Annotate(plan.transfers()[0].record->source->name(), created.status());
      arena_ = *std::move(created);
      is_reload_ |= arena_->is_reload();
    }

    outputs_.reserve(plan.transfers().size());
    for (const Transfer& transfer : plan.transfers()) {
      LC_RETURN_IF_ERROR(CheckInterruptionAt(outputs_.size()));
      absl::StatusOr<Buffer> output = Buffer();
      if (transfer.output_bytes > 0) {
        output = arena_ ? arena_->Take(transfer.image_offset, transfer.output_bytes)
                        : options().device.Allocate(transfer.output_bytes);
      }
      if (!output.ok()) return Annotate(Describe(*transfer.record), output.status());
      outputs_.push_back(*std::move(output));
    }
    return absl::OkStatus();
  }

  absl::Status Fill(const Batch& batch, const Chunk& chunk, std::size_t /*worker*/,
                    RunReader& reader) override {
    if (arena_) {
      Stopwatch stopwatch;
      LC_RETURN_IF_ERROR(arena_->Prepare(chunk.image_offset, batch.plan.chunk_bytes()));
      page_nanoseconds_ += stopwatch.Lap().count();
    }
    return ReadChunk(chunk, reader, [&](const Piece& piece) {
      return outputs_[piece.tensor].data() + piece.output_offset;
    });
  }

  absl::Status CommitBatch(const Batch& batch) override {
    const Place place = options().device.GetPlace();
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      LC_RETURN_IF_ERROR(CheckInterruptionAt(i));
      const Transfer& transfer = batch.plan.transfers()[i];
      LC_RETURN_IF_ERROR(SetTensorValue(*transfer.record, transfer.conversion.to(),
                                        std::move(outputs_[i]), place,
                                        batch.ValueOf(*transfer.record)));
    }
    outputs_.clear();
    arena_.reset();
    return absl::OkStatus();
  }

  void Commit(Loaded& loaded) override {
    loaded.report.page_time = std::chrono::nanoseconds(page_nanoseconds_);
    loaded.report.is_reload = is_reload_;
  }

 private:
  std::weak_ptr<BlockPool> pool_;
  MappedViews views_;
  std::shared_ptr<Arena> arena_;  // Null if the context allocates the outputs.
  std::vector<Buffer> outputs_;   // One for each transfer.
  std::atomic<std::int64_t> page_nanoseconds_ = 0;
  bool is_reload_ = false;
};

}  // namespace

std::unique_ptr<Destination> MakeHostDestination(const LoadOptions& options,
                                                 std::weak_ptr<BlockPool> pool) {
  return std::make_unique<HostDestination>(options, std::move(pool));
}

}  // namespace loadcombine
