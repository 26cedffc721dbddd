#include "convert/formats/distributed/pieces.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "convert/views/payloads.h"
#include "core/interruption.h"
#include "serialize/format/raw_types.h"
#include "serialize/format/runs.h"
#include "serialize/io/read_ahead.h"
#include "serialize/load/run_reader.h"

namespace loadcombine {
namespace {

// A block of the tensor whose elements lie end to end in a piece. Only a flattened piece has
// several.
struct StoredBlock {
  TensorBlock block;
  std::size_t piece;
  std::uint64_t offset_in_piece;
  std::uint64_t first = 0;  // The offset of its first byte in the tensor.
  std::uint64_t reach = 0;  // The furthest end, of this block and of those that start before it.
};

// Both the tensor and its blocks are row-major, so a range of the tensor takes one range of each
// block, however the tensor was cut. That range is read in one go, and then spread over its runs.
//
// The bytes of an element count as a last axis here, so that all is measured in bytes.
class AssembledSource final : public DerivedSource {
 public:
  AssembledSource(const std::shared_ptr<ByteSource>& index, const Record& whole,
                  std::vector<SavedPiece> pieces, std::vector<StoredBlock> blocks)
      : DerivedSource(index, whole.bytes),
        pieces_(std::move(pieces)),
        blocks_(std::move(blocks)),
        window_bytes_(ReadCoalescingFor(/*is_direct=*/false).window_bytes) {
    if (blocks_.empty()) return;
    const auto element_bytes = static_cast<std::int64_t>(SizeOf(whole.dtype));
    strides_.assign(whole.shape.size() + 1, 1);
    std::int64_t stride = element_bytes;
    for (std::size_t axis = whole.shape.size(); axis-- > 0; stride *= whole.shape[axis])
      strides_[axis] = stride;

    for (StoredBlock& each : blocks_) {
      each.block.offsets.push_back(0);
      each.block.sizes.push_back(element_bytes);
      each.reach = 1;
      for (std::size_t axis = 0; axis < strides_.size(); ++axis) {
        each.first += each.block.offsets[axis] * strides_[axis];
        each.reach += (each.block.offsets[axis] + each.block.sizes[axis] - 1) * strides_[axis];
      }
    }
    std::ranges::sort(blocks_, {}, &StoredBlock::first);
    for (std::size_t i = 1; i < blocks_.size(); ++i)
      blocks_[i].reach = std::max(blocks_[i].reach, blocks_[i - 1].reach);
  }

  void WillRead(std::uint64_t offset, std::uint64_t bytes, ReadAhead& ahead) const override {
    if (offset >= size().value_or(0)) return;
    const std::uint64_t end = std::min(offset + bytes, size().value_or(0));
    const Shape from = PositionOf(offset);
    const Shape to = PositionOf(end);
    auto each = std::ranges::upper_bound(blocks_, offset, {}, &StoredBlock::reach);
    for (; each != blocks_.end() && each->first < end; ++each) {
      const Record& stored = pieces_[each->piece].stored;
      const std::uint64_t at = BytesBefore(from, each->block);
      ahead.Add(*stored.source, stored.offset + each->offset_in_piece + at,
                BytesBefore(to, each->block) - at);
    }
  }

  absl::Status CheckUnchanged() const override {
    for (const SavedPiece& piece : pieces_) {
      const ByteSource& file = *piece.stored.source;
      LC_RETURN_IF_ERROR(Annotate(file.name(), file.CheckUnchanged()));
    }
    return DerivedSource::CheckUnchanged();
  }

 private:
  // One call of Fill.
  struct Request {
    std::uint64_t offset;
    std::span<std::byte> out;
    std::unique_ptr<std::byte[]> window;  // Null until short runs need it.
  };

  absl::Status Fill(std::uint64_t offset, std::span<std::byte> out) override {
    const std::uint64_t end = offset + out.size();
    const Shape from = PositionOf(offset);
    const Shape to = PositionOf(end);
    Request request{offset, out};
    auto each = std::ranges::upper_bound(blocks_, offset, {}, &StoredBlock::reach);
    for (; each != blocks_.end() && each->first < end; ++each) {
      const absl::Status status =
          Copy(*each, BytesBefore(from, each->block), BytesBefore(to, each->block), request);
      if (!status.ok()) return Annotate(DescribePiece(pieces_[each->piece]), status);
    }
    return absl::OkStatus();
  }

  Shape PositionOf(std::uint64_t offset) const {
    Shape position;
    for (const std::int64_t stride : strides_) {
      position.push_back(static_cast<std::int64_t>(offset / stride));
      offset %= stride;
    }
    return position;
  }

  // How many of the block's bytes come before `position` in the tensor.
  static std::uint64_t BytesBefore(const Shape& position, const TensorBlock& block) {
    std::uint64_t count = 0;
    bool is_inside = true;  // On all axes so far.
    for (std::size_t axis = 0; axis < position.size(); ++axis) {
      const std::int64_t size = block.sizes[axis];
      const std::int64_t within = position[axis] - block.offsets[axis];
      count = count * size + (is_inside ? std::clamp<std::int64_t>(within, 0, size) : 0);
      is_inside &= within >= 0 && within < size;
    }
    return count;
  }

  // Copies the block's bytes from `at` to `end`. Long runs are read straight to where they belong.
  absl::Status Copy(const StoredBlock& part, std::uint64_t at, std::uint64_t end,
                    Request& request) const {
    if (at == end) return absl::OkStatus();
    const Record& stored = pieces_[part.piece].stored;
    const std::uint64_t start = stored.offset + part.offset_in_piece;
    const Record place{
        .dtype = DataType::kUInt8, .shape = part.block.sizes, .view = View{part.first, strides_}};
    const Runs runs(place);
    const auto next_run = [&](std::uint64_t limit) {
      return request.out.subspan(runs.OffsetOf(at) - request.offset,
                                 std::min(runs.LengthAt(at), limit - at));
    };

    while (at < end) {
      if (const auto run = next_run(end); at + run.size() == end || run.size() >= LongRunBytes()) {
        LC_RETURN_IF_ERROR(ReadExactly(stored, start + at, run));
        at += run.size();
        continue;
      }

      if (request.window == nullptr) {
        request.window = std::make_unique_for_overwrite<std::byte[]>(
            std::min(window_bytes_, request.out.size()));
      }
      const std::uint64_t window_end = std::min(end, at + window_bytes_);
      std::byte* from = request.window.get();
      LC_RETURN_IF_ERROR(ReadExactly(stored, start + at, {from, window_end - at}));
      while (at < window_end) {
        const std::span<std::byte> run = next_run(window_end);
        std::memcpy(run.data(), from, run.size());
        from += run.size();
        at += run.size();
      }
    }
    return absl::OkStatus();
  }

  // From here on, a read of its own costs less than a second copy.
  std::size_t LongRunBytes() const { return window_bytes_ / 8; }

  std::vector<SavedPiece> pieces_;
  std::vector<StoredBlock> blocks_;  // In the order of their first bytes.
  Shape strides_;
  std::size_t window_bytes_;
};

// Checks a piece that is not empty, and appends its blocks.
absl::Status AddBlocksOfPiece(const SavedPiece& piece, std::size_t position, const Record& whole,
                              std::vector<StoredBlock>& blocks) {
  if (!piece.block.LiesIn(whole.shape))
    return Malformed("it lies outside the tensor's shape ", ToString(whole.shape));
  if (!piece.flattened) {
    blocks.push_back({piece.block, position, 0});
    return CheckStoredAs(piece.stored, HeaderLike(whole, piece.block.sizes));
  }

  const auto [begin, end, step] = *piece.flattened;
  LC_ASSIGN_OR_RETURN(const std::uint64_t count, ByteSize(DataType::kUInt8, piece.block.sizes));
  if (begin > end || std::cmp_greater(end, count))
    return Malformed("its block has ", Counted(count, "element"));
  const bool has_count = piece.stored.bytes == (end - begin) * SizeOf(whole.dtype);
  LC_RETURN_IF_ERROR(CheckStoredAs(
      piece.stored, HeaderLike(whole, has_count ? piece.stored.shape : Shape{end - begin})));

  std::uint64_t offset = 0;
  for (TensorBlock& block : BlocksOfFlatRange(piece.block, begin, end)) {
    LC_ASSIGN_OR_RETURN(const std::uint64_t bytes, ByteSize(whole.dtype, block.sizes));
    blocks.push_back({std::move(block), position, offset});
    offset += bytes;
  }
  return absl::OkStatus();
}

absl::Status CheckCoveredOnce(const Shape& shape, std::span<const SavedPiece> pieces,
                              std::span<const StoredBlock> stored) {
  std::vector<TensorBlock> blocks;
  blocks.reserve(stored.size());
  for (const StoredBlock& each : stored) blocks.push_back(each.block);
  LC_ASSIGN_OR_RETURN(const std::optional<TilingFault> fault, FindTilingFault(shape, blocks));
  if (!fault) return absl::OkStatus();

  if (fault->blocks.empty()) {
    return Malformed("the piece ", ToString(fault->where), " of its shape ", ToString(shape),
                     " is missing; no rank's file has it");
  }
  return Malformed(DescribePiece(pieces[stored[fault->blocks[0]].piece]), " and ",
                   DescribePiece(pieces[stored[fault->blocks[1]].piece]), " overlap at ",
                   ToString(fault->where));
}

}  // namespace

bool SavedPiece::IsEmpty() const {
  return block.IsEmpty() || (flattened && flattened->begin == flattened->end);
}

std::string DescribePiece(const SavedPiece& piece) {
  return Cat("the piece ", ToString(piece.block),
             piece.flattened
                 ? Cat(" (its elements ", piece.flattened->begin, ":", piece.flattened->end, ")")
                 : "",
             piece.stored.source ? Cat(" in ", piece.stored.source->name()) : "");
}

absl::StatusOr<Shape> ShapeAround(std::span<const SavedPiece> pieces) {
  if (pieces.empty()) return Malformed("it has no piece");
  Shape shape(pieces[0].block.sizes.size());
  for (const SavedPiece& piece : pieces) {
    if (!piece.block.LiesIn(Shape(shape.size(), INT64_MAX)))
      return Malformed(DescribePiece(piece), " does not go with ", DescribePiece(pieces[0]));
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      shape[axis] = std::max(shape[axis], piece.block.offsets[axis] + piece.block.sizes[axis]);
  }
  return shape;
}

bool DropReplicas(std::vector<SavedPiece>& pieces) {
  std::set<std::pair<Shape, Shape>> seen;
  const auto is_replica = [&](const SavedPiece& piece) {
    return !piece.IsEmpty() && !seen.emplace(piece.block.offsets, piece.block.sizes).second;
  };
  return std::erase_if(pieces, is_replica) > 0;
}

Record HeaderLike(const Record& record, Shape shape) {
  return {.dtype = record.dtype, .shape = std::move(shape), .raw = record.raw};
}

absl::Status CheckStoredAs(const Record& stored, const Record& header) {
  if (stored.unsupported) return Unsupported(stored.unsupported->reason);
  if (stored.raw && stored.raw->flattened_from)
    return Unsupported("its rows are not whole bytes, so it cannot be joined to other pieces");
  if (TypeNameOf(stored) == TypeNameOf(header) && stored.shape == header.shape)
    return absl::OkStatus();
  return Mismatched("it is stored as ", TypeNameOf(stored), " ", ToString(stored.shape), " where ",
                    TypeNameOf(header), " ", ToString(header.shape),
                    " is expected; the files may be of different saves");
}

absl::StatusOr<Record> Assembled(Record whole, std::vector<SavedPiece> pieces,
                                 const std::shared_ptr<ByteSource>& index) {
  LC_ASSIGN_OR_RETURN(whole.bytes, ByteSize(whole.dtype, whole.shape));
  std::erase_if(pieces, [](const SavedPiece& piece) { return piece.IsEmpty(); });

  std::vector<StoredBlock> blocks;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    LC_RETURN_IF_ERROR(CheckInterruptionAt(i));
    const absl::Status status = AddBlocksOfPiece(pieces[i], i, whole, blocks);
    if (!status.ok()) return Annotate(DescribePiece(pieces[i]), status);
  }
  LC_RETURN_IF_ERROR(CheckCoveredOnce(whole.shape, pieces, blocks));
  LC_RETURN_IF_ERROR(CheckRawElements(whole));

  // A tensor that lies whole in a file can then be mapped, or read directly.
  if (pieces.size() == 1 && pieces[0].stored.source->file_region()) {
    Record stored = std::move(pieces[0].stored);
    stored.name = std::nullopt;
    stored.shape = whole.shape;
    return stored;
  }

  std::vector<Record> stored;
  stored.reserve(pieces.size());
  for (const SavedPiece& piece : pieces) stored.push_back(piece.stored);
  whole.range_checksums = RangeChecksumsOfAll(stored);
  auto source =
      std::make_shared<AssembledSource>(index, whole, std::move(pieces), std::move(blocks));
  return WithPayload(std::move(whole), std::move(source));
}

}  // namespace loadcombine
