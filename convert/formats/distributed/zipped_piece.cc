#include "convert/formats/distributed/zipped_piece.h"

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "convert/formats/format.h"
#include "serialize/io/cursor.h"
#include "serialize/io/read_ahead.h"
#include "serialize/load/run_reader.h"

namespace loadcombine {
namespace {

constexpr std::uint64_t kEndBytes = 20 << 10;  // ArchiveReader takes 16 KiB at each header.

// A range of a file. All that a zip of one tensor has besides the elements lies at its two ends,
// and parsing it takes some twenty reads there. While the ends are held, those become one or two.
class RangeWithHeldEnds final : public DerivedSource {
 public:
  RangeWithHeldEnds(const std::shared_ptr<ByteSource>& file, ByteRange range, std::string name)
      : DerivedSource(file, range.bytes, std::move(name)),
        stored_{.source = file, .offset = range.offset, .bytes = range.bytes} {}

  // Neither may be called while another thread reads.
  absl::Status Hold() {
    const bool is_small = stored_.bytes <= 2 * kEndBytes;
    head_.resize(is_small ? stored_.bytes : kEndBytes);
    LC_RETURN_IF_ERROR(ReadExactly(stored_, stored_.offset, head_));
    if (is_small) return absl::OkStatus();
    tail_.resize(kEndBytes);
    return ReadExactly(stored_, stored_.offset + stored_.bytes - kEndBytes, tail_);
  }

  void Release() {
    head_ = std::vector<std::byte>();
    tail_ = std::vector<std::byte>();
  }

 private:
  absl::Status Fill(std::uint64_t offset, std::span<std::byte> out) override {
    const std::uint64_t tail_start = stored_.bytes - tail_.size();
    if (offset + out.size() <= head_.size()) {
      std::copy_n(&head_[offset], out.size(), out.data());
    } else if (offset >= tail_start) {
      std::copy_n(&tail_[offset - tail_start], out.size(), out.data());
    } else {
      return ReadExactly(stored_, stored_.offset + offset, out);
    }
    return absl::OkStatus();
  }

  Record stored_;
  std::vector<std::byte> head_;
  std::vector<std::byte> tail_;
};

absl::StatusOr<Checkpoint> ReadLoneTensor(const std::shared_ptr<ByteSource>& source,
                                          const Limits& limits) {
  const auto misplaced = [] {
    return Malformed(
        "it is not where the metadata says; the file is damaged, or of a different save");
  };
  LC_ASSIGN_OR_RETURN(const InputFile file, InputFile::From(source, limits));
  const Format& torch = FormatNamed("torch");
  LC_ASSIGN_OR_RETURN(const bool is_torch, torch.recognize(file));
  if (!is_torch || (file.zip && !file.zip->archive().zip->unused.empty())) return misplaced();

  LC_ASSIGN_OR_RETURN(Checkpoint read, torch.read(file, {.limits = limits}));
  if (read.records.size() != 1 || read.records[0].name) return misplaced();
  return read;
}

}  // namespace

ZippedPiece::ZippedPiece(const SavedPiece& piece, ByteRange range, const Limits& limits)
    : DerivedSource(piece.stored.source, piece.stored.bytes),
      expected_(piece),
      range_(range),
      limits_(limits) {}

absl::StatusOr<std::vector<std::string>> ZippedPiece::Warnings() {
  LC_ASSIGN_OR_RETURN(const Parsed* parsed, ParseOnce());
  return parsed->warnings;
}

absl::StatusOr<bool> ZippedPiece::HasChecksums() {
  LC_ASSIGN_OR_RETURN(const Parsed* parsed, ParseOnce());
  return parsed->verify_checksums != nullptr;
}

absl::StatusOr<std::shared_ptr<const RangeChecksums>> ZippedPiece::ChecksumsOfElements() {
  LC_ASSIGN_OR_RETURN(const Parsed* parsed, ParseOnce());
  return parsed->tensor.range_checksums;
}

absl::Status ZippedPiece::VerifyChecksums() {
  LC_ASSIGN_OR_RETURN(const Parsed* parsed, ParseOnce());
  return parsed->verify_checksums ? parsed->verify_checksums() : absl::OkStatus();
}

void ZippedPiece::AddEnds(ReadAhead& ahead) const {
  const std::uint64_t head = std::min(range_.bytes, kEndBytes);
  const std::uint64_t tail = std::min(range_.bytes - head, kEndBytes);
  ahead.Add(upstream(), range_.offset, head);
  ahead.Add(upstream(), range_.end() - tail, tail);
}

// Just where the elements start is not known until the zip is parsed.
void ZippedPiece::WillRead(std::uint64_t offset, std::uint64_t bytes, ReadAhead& ahead) const {
  constexpr std::uint64_t kUsualMaxStart = 2 << 10;
  if (ahead.IsFirstRangeOf(*this)) AddEnds(ahead);
  const Interval part =
      Interval{offset, offset + bytes + kUsualMaxStart}.ClippedTo({0, range_.bytes});
  ahead.Add(upstream(), range_.offset + part.begin, part.size());
}

absl::Status ZippedPiece::Fill(std::uint64_t offset, std::span<std::byte> out) {
  LC_ASSIGN_OR_RETURN(const Parsed* parsed, ParseOnce());
  return ReadExactly(parsed->tensor, parsed->tensor.offset + offset, out);
}

absl::StatusOr<const ZippedPiece::Parsed*> ZippedPiece::ParseOnce() {
  const std::scoped_lock lock(mutex_);
  if (parsed_ != nullptr) return parsed_.get();

  const auto zip = std::make_shared<RangeWithHeldEnds>(expected_.stored.source, range_,
                                                       DescribePiece(expected_));
  LC_RETURN_IF_ERROR(zip->Hold());
  absl::StatusOr<Checkpoint> read = ReadLoneTensor(zip, limits_);
  LC_RETURN_IF_ERROR(DefaultToDamaged(read.status()));
  LC_RETURN_IF_ERROR(CheckStoredAs(read->records[0], expected_.stored));
  zip->Release();

  parsed_ = std::make_unique<const Parsed>(Parsed{
      std::move(read->records[0]), std::move(read->verify_checksums), std::move(read->warnings)});
  return parsed_.get();
}

}  // namespace loadcombine
