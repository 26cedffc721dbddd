#include "serialize/load/slow_chunks.h"

#include <atomic>

#include "core/interruption.h"
#include "core/parallel.h"
#include "core/status.h"
#include "serialize/format/runs.h"
#include "serialize/load/upcoming_records.h"

namespace loadcombine {
namespace {

// Checksum blocks straddle the chunks' ends, and each end would take a request of its own.
bool IsOneRunAsStored(const Chunk& chunk) {
  const Transfer& transfer = *chunk.pieces.front().transfer;
  return chunk.pieces.size() == 1 && transfer.conversion.is_copy() && !transfer.record->seal &&
         Runs(*transfer.record).is_contiguous();
}

}  // namespace

SlowChunks::SlowChunks(const Plan& plan, std::span<const Record* const> vocabs,
                       bool may_read_in_place, const ReadAheadOptions& options)
    : ahead_(options) {
  for (const Record* vocab : vocabs) AddPayload(*vocab, ahead_);

  for (std::size_t index = 0; index < plan.chunk_count(); ++index) {
    const Chunk chunk = plan.ChunkAt(index);
    if (may_read_in_place && IsOneRunAsStored(chunk)) {
      const Piece& piece = chunk.pieces.front();
      const Record& record = *piece.transfer->record;
      const std::uint64_t offset = record.offset + Runs(record).OffsetOf(piece.source_offset);
      const bool is_in_place =
          ahead_.AddUnlessReadInPlace(*record.source, offset, piece.source_bytes);
      (is_in_place ? in_place_ : read_ahead_).push_back(index);
      continue;
    }
    for (const Piece& piece : chunk.pieces) {
      AddPayload(*piece.transfer->record,
                 {piece.source_offset, piece.source_offset + piece.source_bytes}, ahead_);
    }
    read_ahead_.push_back(index);
  }
  ahead_.Start();
}

absl::Status SlowChunks::MoveAll(
    std::size_t workers, std::size_t copiers,
    absl::FunctionRef<absl::Status(std::size_t chunk, std::size_t worker)> move) const {
  std::atomic<std::size_t> next = 0;
  const auto copy = [&](std::size_t worker) {
    for (std::size_t i = next++; i < read_ahead_.size(); i = next++) {
      LC_RETURN_IF_ERROR(CheckInterruption());
      LC_RETURN_IF_ERROR(move(read_ahead_[i], worker));
    }
    return absl::OkStatus();
  };

  const auto run = [&](std::size_t task, std::size_t worker) {
    absl::Status status = WithoutExceptions(
        [&] { return task < copiers ? copy(worker) : move(in_place_[task - copiers], worker); });
    if (!status.ok()) next = read_ahead_.size();  // That stops the copiers.
    return status;
  };
  return ParallelFor(copiers + in_place_.size(), workers, run);
}

}  // namespace loadcombine
