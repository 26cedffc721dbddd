#include "serialize/load/plan.h"

#include <algorithm>

#include "core/interruption.h"
#include "core/status.h"
#include "serialize/format/runs.h"
#include "serialize/io/direct_reader.h"

namespace loadcombine {
namespace {

// How far to move a tensor from `image_offset` for a direct read to land it in place.
std::size_t PaddingForDirectRead(const Record& record, std::uint64_t image_offset,
                                 std::size_t alignment) {
  constexpr std::uint64_t kMinBytes = 64 * kDiskBlockBytes;  // Padding then adds under 2%.
  const std::optional<FileRegion> region = record.source->file_region();
  if (!region || LoadedBytes(record) < kMinBytes) return 0;
  const std::uint64_t position = region->start + record.offset + Runs(record).OffsetOf(0);
  return position % alignment == 0 ? (position - image_offset) % kDiskBlockBytes : 0;
}

}  // namespace

absl::StatusOr<Plan> Plan::For(std::span<const TensorRead> reads, const Layout& layout) {
  // Far beyond any address space, and far enough from overflow.
  constexpr std::uint64_t kMaxImageBytes = std::uint64_t{1} << 60;
  Plan plan;
  plan.transfers_.reserve(reads.size());
  for (const TensorRead& read : reads) {
    LC_RETURN_IF_ERROR(CheckInterruptionAt(plan.transfers_.size()));
    const Record& record = *read.record;
    const Conversion& conversion = read.conversion;
    if (record.bytes > kMaxImageBytes || plan.image_bytes_ > kMaxImageBytes) {
      return absl::ResourceExhaustedError(Cat(Describe(record), ": too large for any memory"));
    }

    const std::uint64_t bytes = conversion.OutputBytes(LoadedBytes(record));
    const bool is_cast_on_device = layout.cast_on_device && record.dtype == DataType::kFloat32 &&
                                   conversion.to() == DataType::kFloat16;
    if (is_cast_on_device) plan.slot_scale_ = 2;
    if (layout.matches_disk_alignment && conversion.is_copy()) {
      plan.image_bytes_ += PaddingForDirectRead(record, plan.image_bytes_, layout.alignment);
    }
    plan.transfers_.push_back({&record, conversion, plan.image_bytes_, bytes, is_cast_on_device,
                               is_cast_on_device ? Conversion::Copy(record.dtype) : conversion});
    plan.image_bytes_ += (bytes + layout.alignment - 1) / layout.alignment * layout.alignment;
  }

  plan.chunk_bytes_ = layout.slot_bytes / plan.slot_scale_;
  if (layout.small_chunk_bytes && plan.image_bytes_ < Arena::kMinMappedBytes)
    plan.chunk_bytes_ = *layout.small_chunk_bytes;
  return plan;
}

Chunk Plan::ChunkAt(std::size_t index) const {
  const std::uint64_t begin = index * chunk_bytes_;
  const std::uint64_t end = begin + chunk_bytes_;
  auto transfer = std::partition_point(
      transfers_.begin(), transfers_.end(),
      [&](const Transfer& t) { return t.image_offset + t.output_bytes <= begin; });

  Chunk chunk{begin, {}};
  for (; transfer != transfers_.end() && transfer->image_offset < end; ++transfer) {
    const std::uint64_t from = std::max(begin, transfer->image_offset);
    const std::uint64_t to = std::min(end, transfer->image_offset + transfer->output_bytes);
    if (from == to) continue;
    chunk.pieces.push_back({
        .transfer = &*transfer,
        .tensor = static_cast<std::size_t>(transfer - transfers_.begin()),
        .source_offset = transfer->conversion.InputBytes(from - transfer->image_offset),
        .source_bytes = transfer->conversion.InputBytes(to - from),
        .output_offset = from - transfer->image_offset,
        .output_bytes = to - from,
        .slot_offset = (from - begin) * slot_scale_,
    });
  }
  return chunk;
}

}  // namespace loadcombine
