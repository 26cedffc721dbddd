#include "serialize/load/piece_reader.h"

#include <algorithm>

#include "core/status.h"
#include "serialize/format/runs.h"

namespace loadcombine {

absl::Status ReadPieces(RunReader& reader, std::span<const Piece> pieces,
                        absl::FunctionRef<std::byte*(const Piece&)> destination) {
  constexpr std::size_t kMaxRuns = 16384;  // A slice with a step has a run for each element.
  std::vector<Run> batch;
  batch.reserve(pieces.size());
  for (const Piece& piece : pieces) {
    const Transfer& transfer = *piece.transfer;
    const Conversion& conversion = transfer.on_host;
    const Runs runs(*transfer.record);
    std::byte* to = destination(piece);
    for (std::uint64_t at = piece.source_offset, end = at + piece.source_bytes; at < end;) {
      const std::size_t bytes = std::min(runs.LengthAt(at), end - at);
      batch.push_back({transfer.record, &conversion, runs.OffsetOf(at), bytes, to});
      at += bytes;
      to += bytes / conversion.from_size() * conversion.to_size();
      if (batch.size() < kMaxRuns) continue;
      LC_RETURN_IF_ERROR(reader.Read(batch));
      batch.clear();
    }
  }
  return reader.Read(batch);
}

}  // namespace loadcombine
