#include "serialize/save/payload_copier.h"

#include <algorithm>
#include <bit>

#include "core/parallel.h"
#include "core/platform/platform.h"
#include "core/status.h"
#include "serialize/format/block_sums.h"
#include "serialize/load/range_verifier.h"
#include "serialize/load/upcoming_records.h"
#include "serialize/save/staged_source.h"

namespace loadcombine {
namespace {

// A slot is still in the cache when it is checksummed and written.
constexpr std::size_t kSlotChunkBytes = 1 << 20;
// Without slots, fewer and longer writes are faster.
constexpr std::size_t kInPlaceChunkBytes = 4 << 20;
// Below this, faulting in another thread's slots costs more than the thread saves.
constexpr std::uint64_t kMinCopyBytesPerThread = 8 << 20;
// Only one thread writes, and it cannot keep up with more.
constexpr std::size_t kMaxCopyThreads = 8;
// Far beyond any disk, and far enough from overflow. A stream's header can claim any size.
constexpr std::uint64_t kMaxCopiedBytes = std::uint64_t{1} << 59;

}  // namespace

// One call of Copy.
class PayloadCopier::Pass {
 public:
  Pass(PayloadCopier& copier, std::span<const Payload> payloads, PayloadReceiver& receiver)
      : copier_(copier), payloads_(payloads), receiver_(receiver) {}

  absl::Status CopyAll() {
    LC_RETURN_IF_ERROR(LayOut());
    ChooseThreadsAndChunks();
    ReadAhead ahead({.is_needed = true});
    for (const Payload& payload : payloads_) {
      if (RouteOf(payload) == Route::kSlot) AddPayload(*payload.record, ahead);
    }
    ahead.Start();

    // A slot for each thread to fill, one that is being written, and one that is ready.
    slot_count_ = threads_ == 1 ? 1 : threads_ + 2;
    if (copier_.slots_.size() < slot_count_) copier_.slots_.resize(slot_count_);
    while (copier_.readers_.size() < threads_) copier_.readers_.emplace_back();

    const std::size_t chunks = (image_bytes_ + chunk_bytes_ - 1) / chunk_bytes_;
    const auto fill = [&](std::size_t chunk, std::size_t worker) {
      Cut(chunk);
      return Fill(SlotOf(chunk), copier_.readers_[worker]);
    };
    // Ranges are verified before the last write, so that a pipe never gets all of a damaged model.
    const auto write = [&](std::size_t chunk) {
      if (chunk + 1 == chunks) LC_RETURN_IF_ERROR(verifier_.Run(copier_.readers_));
      return Write(SlotOf(chunk));
    };
    LC_RETURN_IF_ERROR(ParallelForInOrder(chunks, threads_, slot_count_, fill, write));
    return PassEmptyPayloadsBefore(payloads_.size());
  }

 private:
  enum class Route : std::uint8_t {
    kNothing,
    kInPlace,  // It is in host memory, with nothing to verify or cast.
    kStaged,   // The calling thread fetches it, and casts it if need be, just before the write.
    kSlot,
  };

  static Route RouteOf(const Payload& payload) {
    if (payload.record == nullptr || payload.record->bytes == 0) return Route::kNothing;
    const Record& record = *payload.record;
    const bool has_checksums = record.seal || record.range_checksums;
    if (record.source->memory() != nullptr && !has_checksums && payload.conversion.is_copy())
      return Route::kInPlace;
    const bool is_staged = dynamic_cast<StagedSource*>(record.source.get()) != nullptr;
    return is_staged ? Route::kStaged : Route::kSlot;
  }

  // A payload's place in the image. Each starts on a checksum block, and so does each piece.
  struct Extent {
    std::uint64_t begin;
    std::uint64_t end;
    Route route;
  };

  Slot& SlotOf(std::size_t chunk) const { return copier_.slots_[chunk % slot_count_]; }

  // A vocabulary's bytes are not whole elements of its dtype.
  const Conversion& ConversionOf(std::size_t payload) const {
    const Conversion& conversion = payloads_[payload].conversion;
    return conversion.is_copy() ? copy_of_bytes_ : conversion;
  }

  absl::Status LayOut() {
    extents_.reserve(payloads_.size());
    for (const Payload& payload : payloads_) {
      LC_RETURN_IF_ERROR(CheckInterruptionAt(extents_.size()));
      const Route route = RouteOf(payload);
      const std::uint64_t stored = route == Route::kNothing ? 0 : payload.record->bytes;
      if (stored > 0 && std::max(stored, image_bytes_) > kMaxCopiedBytes)
        return absl::ResourceExhaustedError(Cat(Describe(*payload.record), ": too large to write"));

      if (stored > 0) verifier_.Require(*payload.record);
      const std::uint64_t bytes = ConversionOf(extents_.size()).OutputBytes(stored);
      extents_.push_back({image_bytes_, image_bytes_ + bytes, route});
      image_bytes_ += BlockCount(bytes) * kChecksumBlockBytes;
    }
    return absl::OkStatus();
  }

  void ChooseThreadsAndChunks() {
    std::uint64_t work_bytes = 0;  // Of what other threads could work on.
    bool uses_slots = false;
    bool can_seek = true;
    for (std::size_t i = 0; i < payloads_.size(); ++i) {
      const Route route = extents_[i].route;
      if (route == Route::kNothing) continue;
      const Record& record = *payloads_[i].record;
      if (route == Route::kSlot || (route == Route::kInPlace && wants_sums_))
        work_bytes += record.bytes;
      uses_slots |= route == Route::kSlot || !payloads_[i].conversion.is_copy();
      can_seek &= record.source->size().has_value();
    }

    const std::size_t useful =
        std::min<std::uint64_t>(work_bytes / kMinCopyBytesPerThread, kMaxCopyThreads);
    if (useful > 1) threads_ = std::min(useful, UsableCpus());
    if (copier_.tuning_.threads > 0) threads_ = copier_.tuning_.threads;
    if (!can_seek) threads_ = 1;

    chunk_bytes_ = uses_slots || threads_ > 1 ? kSlotChunkBytes : kInPlaceChunkBytes;
    if (copier_.tuning_.chunk_bytes > 0) chunk_bytes_ = copier_.tuning_.chunk_bytes;
  }

  // A checksum is of a copy, which the caller cannot change. On one thread, the sink's copy serves.
  bool IsFilledAhead(std::size_t payload) const {
    const Route route = extents_[payload].route;
    return route == Route::kSlot || (route == Route::kInPlace && wants_sums_ && threads_ > 1);
  }

  // Lists a chunk's pieces in its slot, and gives room there to those that need it.
  void Cut(std::size_t chunk) const {
    const std::uint64_t begin = std::uint64_t{chunk} * chunk_bytes_;
    const std::uint64_t end = begin + chunk_bytes_;
    Slot& slot = SlotOf(chunk);
    slot.pieces.clear();
    auto extent = std::partition_point(extents_.begin(), extents_.end(),
                                       [&](const Extent& each) { return each.end <= begin; });
    for (; extent != extents_.end() && extent->begin < end; ++extent) {
      if (extent->route == Route::kNothing) continue;
      const auto payload = static_cast<std::size_t>(extent - extents_.begin());
      const Conversion& conversion = ConversionOf(payload);
      const std::uint64_t from = std::max(begin, extent->begin);
      slot.pieces.push_back({payload, conversion.InputBytes(from - extent->begin),
                             conversion.InputBytes(std::min(end, extent->end) - from)});
    }

    std::size_t needed = 0;
    for (const Piece& piece : slot.pieces) needed += RoomFor(piece);
    if (slot.capacity < needed) {
      slot.bytes = std::make_unique_for_overwrite<std::byte[]>(std::bit_ceil(needed));
      slot.capacity = std::bit_ceil(needed);
    }
    if (wants_sums_) slot.sums.resize(BlockCount(chunk_bytes_));

    std::byte* output = slot.bytes.get();
    std::uint64_t* sums = slot.sums.data();
    for (Piece& piece : slot.pieces) {
      piece.output = {output, RoomFor(piece)};
      piece.sums = {sums, wants_sums_ ? BlockCount(piece.output.size()) : 0};
      output += piece.output.size();
      sums += piece.sums.size();
    }
  }

  std::size_t RoomFor(const Piece& piece) const {
    const Conversion& conversion = ConversionOf(piece.payload);
    const bool has_room = IsFilledAhead(piece.payload) || !conversion.is_copy();
    return has_room ? conversion.OutputBytes(piece.stored_bytes) : 0;
  }

  // On any thread.
  absl::Status Fill(Slot& slot, RunReader& reader) const {
    for (Piece& piece : slot.pieces) {
      if (!IsFilledAhead(piece.payload)) continue;
      const Run run{payloads_[piece.payload].record, &ConversionOf(piece.payload), piece.offset,
                    piece.stored_bytes, piece.output.data()};
      const std::uint64_t before = reader.overflows();
      LC_RETURN_IF_ERROR(reader.Read({&run, 1}));
      piece.overflows = reader.overflows() - before;
      if (wants_sums_) SumBlocks(piece.output, piece.sums.data());
    }
    return absl::OkStatus();
  }

  // The bytes to write, for a piece that may not have been filled ahead.
  absl::StatusOr<std::span<const std::byte>> Complete(Piece& piece) const {
    if (IsFilledAhead(piece.payload)) return piece.output;
    const Record& record = *payloads_[piece.payload].record;
    const std::uint64_t position = record.offset + piece.offset;
    if (extents_[piece.payload].route == Route::kInPlace)
      return std::span(record.source->memory() + position, piece.stored_bytes);

    LC_ASSIGN_OR_RETURN(
        const std::span<const std::byte> staged,
        static_cast<StagedSource&>(*record.source).Stage(position, piece.stored_bytes));
    const Conversion& conversion = ConversionOf(piece.payload);
    if (conversion.is_copy()) return staged;
    piece.overflows = conversion.Apply(staged.data(), piece.output.data(),
                                       staged.size() / conversion.from_size());
    if (wants_sums_) SumBlocks(piece.output, piece.sums.data());
    return piece.output;
  }

  absl::Status Write(Slot& slot) {
    for (Piece& piece : slot.pieces) {
      if (piece.offset == 0) {
        LC_RETURN_IF_ERROR(PassEmptyPayloadsBefore(piece.payload));
        LC_RETURN_IF_ERROR(receiver_.Begin(next_payload_++));
        overflows_ = 0;
      }

      LC_RETURN_IF_ERROR(copier_.progress_.BeginSlice(piece.stored_bytes));
      LC_ASSIGN_OR_RETURN(const std::span<const std::byte> bytes, Complete(piece));
      LC_RETURN_IF_ERROR(receiver_.Append(bytes, piece.sums));
      overflows_ += piece.overflows;

      if (piece.offset + piece.stored_bytes == payloads_[piece.payload].record->bytes)
        LC_RETURN_IF_ERROR(receiver_.End(piece.payload, overflows_));
    }
    return absl::OkStatus();
  }

  // They have no piece.
  absl::Status PassEmptyPayloadsBefore(std::size_t payload) {
    for (; next_payload_ < payload; ++next_payload_) {
      LC_RETURN_IF_ERROR(CheckInterruptionAt(next_payload_));
      LC_RETURN_IF_ERROR(receiver_.Begin(next_payload_));
      LC_RETURN_IF_ERROR(receiver_.End(next_payload_, 0));
    }
    return absl::OkStatus();
  }

  PayloadCopier& copier_;
  std::span<const Payload> payloads_;
  PayloadReceiver& receiver_;
  const bool wants_sums_ = receiver_.wants_sums();
  const Conversion copy_of_bytes_ = Conversion::Copy(DataType::kUInt8);

  // Fixed before any thread starts.
  std::vector<Extent> extents_;
  std::uint64_t image_bytes_ = 0;
  std::size_t threads_ = 1;
  std::size_t chunk_bytes_ = 0;
  std::size_t slot_count_ = 0;

  // Only for the calling thread.
  RangeVerifier verifier_;
  std::size_t next_payload_ = 0;
  std::uint64_t overflows_ = 0;
};

absl::Status PayloadCopier::Copy(std::span<const Payload> payloads, PayloadReceiver& receiver) {
  return Pass(*this, payloads, receiver).CopyAll();
}

}  // namespace loadcombine
