#include "serialize/piece_reader.h"

#include <algorithm>

#include "core/status.h"
#include "loadcombine/core/cpu_context.h"
#include "serialize/cursor.h"

namespace loadcombine {
namespace {

// Half of a small L2 cache, so that the cast reads what the kernel just wrote from there.
constexpr std::size_t kBounceBytes = 256 << 10;
// Copying this much a second time costs about as much as a system call.
constexpr std::size_t kSmallPieceBytes = 8 << 10;

ByteSource& SourceOf(const Piece& piece) { return *piece.transfer->record->source; }
std::uint64_t EndOf(const Piece& piece) { return piece.source_offset + piece.source_bytes; }

bool NeedsBounce(const Piece& piece) {
  return !piece.transfer->on_host().is_copy() || piece.source_bytes < kSmallPieceBytes;
}

absl::Status ReadExactly(const Record& record, std::uint64_t offset, std::span<std::byte> out) {
  LC_ASSIGN_OR_RETURN(const std::size_t got, record.source->Read(offset, out));
  if (got == out.size()) return absl::OkStatus();
  LC_RETURN_IF_ERROR(record.source->CheckUnchanged());
  return CutShort("the payload", record.offset, record.bytes, offset + got - record.offset);
}

}  // namespace

absl::Status PieceReader::Read(std::span<const Piece> pieces,
                               absl::FunctionRef<std::byte*(const Piece&)> destination) {
  for (; !pieces.empty(); pieces = pieces.subspan(1)) {
    const Piece& piece = pieces.front();
    const Record& record = *piece.transfer->record;
    const Conversion conversion = piece.transfer->on_host();
    std::byte* to = destination(piece);
    absl::Status status;
    if (const std::byte* memory = record.source->memory()) {
      conversion.Apply(memory + piece.source_offset, to,
                       piece.source_bytes / conversion.from_size());
    } else if (NeedsBounce(piece)) {
      status = ReadThroughBounce(pieces, to);
    } else {
      status = ReadExactly(record, piece.source_offset, {to, piece.source_bytes});
    }
    if (!status.ok()) return Within(Describe(record), status);
  }
  return absl::OkStatus();
}

// Serves the first of `pieces`.
absl::Status PieceReader::ReadThroughBounce(std::span<const Piece> pieces, std::byte* to) {
  const Piece& piece = pieces.front();
  const Conversion conversion = piece.transfer->on_host();
  for (std::uint64_t offset = piece.source_offset; offset < EndOf(piece);) {
    if (bounced_source_ != &SourceOf(piece) || offset < bounced_begin_ ||
        offset + conversion.from_size() > bounced_end_) {
      LC_RETURN_IF_ERROR(FillBounce(pieces, offset));
    }
    const std::size_t count =
        (std::min(bounced_end_, EndOf(piece)) - offset) / conversion.from_size();
    conversion.Apply(bounce_.data() + (offset - bounced_begin_), to, count);
    offset += count * conversion.from_size();
    to += count * conversion.to_size();
  }
  return absl::OkStatus();
}

// Reads from `offset` in the first of `pieces`, and on through its close neighbours.
absl::Status PieceReader::FillBounce(std::span<const Piece> pieces, std::uint64_t offset) {
  if (bounce_.data() == nullptr) {
    LC_ASSIGN_OR_RETURN(bounce_, CPUContext::Allocate(kBounceBytes));
  }
  const Piece& first = pieces.front();
  const std::uint64_t limit = offset + kBounceBytes;
  std::uint64_t end = EndOf(first);
  for (const Piece& next : pieces.subspan(1)) {
    if (end >= limit || !NeedsBounce(next) || &SourceOf(next) != &SourceOf(first) ||
        next.source_offset < end || next.source_offset - end > kSmallPieceBytes) {
      break;
    }
    end = EndOf(next);
  }
  end = std::min(end, limit);
  bounced_source_ = nullptr;
  LC_RETURN_IF_ERROR(ReadExactly(*first.transfer->record, offset, {bounce_.data(), end - offset}));
  bounced_source_ = &SourceOf(first);
  bounced_begin_ = offset;
  bounced_end_ = end;
  return absl::OkStatus();
}

}  // namespace loadcombine
