#include "convert/views/payloads.h"

#include <mutex>

#include "core/platform/fork_safe_mutex.h"
#include "serialize/format/range_checksums.h"
#include "serialize/load/run_reader.h"
#include "serialize/load/upcoming_records.h"

namespace loadcombine {
namespace {

class Latin1Source final : public DerivedSource {
 public:
  Latin1Source(const Record& text, std::uint64_t bytes)
      : DerivedSource(text.source, bytes), text_(text) {}

  // All of the text is read to be checked, and then the part that is wanted.
  void WillRead(std::uint64_t offset, std::uint64_t bytes, ReadAhead& ahead) const override {
    if (ahead.IsFirstRangeOf(*this)) AddPayload(text_, ahead);
    const double scale = static_cast<double>(text_.bytes) / static_cast<double>(*size());
    const auto in_text = [&](std::uint64_t at) {
      return std::min(static_cast<std::uint64_t>(static_cast<double>(at) * scale) + 1, text_.bytes);
    };
    AddPayload(text_, {in_text(offset) - 1, in_text(offset + bytes)}, ahead);
  }

 private:
  static constexpr std::size_t kTextBlockBytes = 64 << 10;

  static bool StartsCharacter(std::byte unit) {
    return (unit & std::byte{0xC0}) != std::byte{0x80};
  }

  // A block, and the unit after it, which may end its last character.
  absl::StatusOr<std::size_t> ReadBlock(std::size_t block, std::vector<std::byte>& units) const {
    const std::uint64_t rest = text_.bytes - block * kTextBlockBytes;
    const std::size_t count = std::min<std::uint64_t>(rest, kTextBlockBytes + 1);
    units.assign(count + 1, std::byte{0});
    LC_RETURN_IF_ERROR(
        ReadExactly(text_, text_.offset + block * kTextBlockBytes, {units.data(), count}));
    return std::min(count, kTextBlockBytes);
  }

  absl::Status NotLatin1() const {
    return DataLoss("the text at offset ", text_.offset, " does not stand for ",
                    Counted(size().value_or(0), "byte"), "; the file is damaged");
  }

  // One pass that checks the text and counts its characters, after which any part can be decoded.
  absl::Status IndexBlocks() {
    const std::scoped_lock lock(mutex_);
    if (!starts_.empty()) return absl::OkStatus();
    std::vector<std::uint64_t> starts = {0};
    std::vector<std::byte> units;
    for (std::size_t block = 0; block * kTextBlockBytes < text_.bytes; ++block) {
      LC_ASSIGN_OR_RETURN(const std::size_t count, ReadBlock(block, units));
      std::uint32_t characters = 0;
      std::uint8_t is_bad = block == 0 && !StartsCharacter(units[0]);
      for (std::size_t i = 0; i < count; ++i) {  // With no branch, so that it is vectorised.
        const bool starts_pair = (units[i] & std::byte{0xFE}) == std::byte{0xC2};
        characters += StartsCharacter(units[i]);
        is_bad |= starts_pair == StartsCharacter(units[i + 1]);
        is_bad |= starts_pair != (units[i] >= std::byte{0xC0});
      }
      if (is_bad != 0) return NotLatin1();
      starts.push_back(starts.back() + characters);
    }
    if (starts.back() != size()) return NotLatin1();
    starts_ = std::move(starts);
    return absl::OkStatus();
  }

  // UTF-8 to Latin-1 in place, with no branch. Returns the count of bytes.
  static std::size_t Decode(std::byte* units, std::size_t count) {
    std::size_t decoded = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const std::byte unit = units[i];
      const auto pair_mask = static_cast<std::byte>(static_cast<std::int8_t>(unit) >> 7);
      const std::byte of_pair = unit << 6 | (units[i + 1] & std::byte{0x3F});
      units[decoded] = (of_pair & pair_mask) | (unit & ~pair_mask);
      decoded += StartsCharacter(unit);
    }
    return decoded;
  }

  absl::Status Fill(std::uint64_t offset, std::span<std::byte> out) override {
    LC_RETURN_IF_ERROR(IndexBlocks());
    std::vector<std::byte> units;
    auto first = std::upper_bound(starts_.begin(), starts_.end(), offset) - 1;
    for (; !out.empty(); ++first) {
      LC_ASSIGN_OR_RETURN(const std::size_t count, ReadBlock(first - starts_.begin(), units));
      if (Decode(units.data(), count) != first[1] - first[0]) return NotLatin1();
      const std::size_t taken = std::min<std::uint64_t>(out.size(), first[1] - offset);
      std::copy_n(&units[offset - first[0]], taken, out.data());
      out = out.subspan(taken);
      offset += taken;
    }
    return absl::OkStatus();
  }

  Record text_;
  ForkSafeMutex mutex_{&starts_};
  std::vector<std::uint64_t> starts_;  // The number of each block's first character, and the count.
};

class CastSource final : public DerivedSource {
 public:
  CastSource(const Record& stored, const Conversion& conversion)
      : DerivedSource(stored.source, conversion.OutputBytes(stored.bytes)),
        stored_(stored),
        conversion_(conversion) {}

  void WillRead(std::uint64_t offset, std::uint64_t bytes, ReadAhead& ahead) const override {
    ahead.Add(*stored_.source, stored_.offset + conversion_.InputBytes(offset),
              conversion_.InputBytes(bytes));
  }

 private:
  absl::Status Fill(std::uint64_t offset, std::span<std::byte> out) override {
    // A read can start or end inside an element.
    const std::size_t lead = offset % conversion_.to_size();
    const std::size_t count = (lead + out.size() - 1) / conversion_.to_size() + 1;
    std::vector<std::byte> from(count * conversion_.from_size());
    LC_RETURN_IF_ERROR(ReadExactly(stored_, stored_.offset + conversion_.InputBytes(offset), from));

    std::vector<std::byte> to(count * conversion_.to_size());
    conversion_.Apply(from.data(), to.data(), count);
    std::copy_n(&to[lead], out.size(), out.data());
    return absl::OkStatus();
  }

  Record stored_;
  Conversion conversion_;
};

class JoinedSource final : public DerivedSource {
 public:
  JoinedSource(std::vector<Record> pieces, std::vector<std::uint64_t> starts)
      : DerivedSource(pieces.front().source, starts.back()),
        pieces_(std::move(pieces)),
        starts_(std::move(starts)) {}

  void WillRead(std::uint64_t offset, std::uint64_t bytes, ReadAhead& ahead) const override {
    for (std::size_t i = 0; i < pieces_.size(); ++i) {
      const Interval part =
          Interval{offset, offset + bytes}.ClippedTo({starts_[i], starts_[i + 1]});
      AddPayload(pieces_[i], {part.begin - starts_[i], part.end - starts_[i]}, ahead);
    }
  }

 private:
  absl::Status Fill(std::uint64_t offset, std::span<std::byte> out) override {
    auto start = std::upper_bound(starts_.begin(), starts_.end(), offset) - 1;
    for (; !out.empty(); ++start) {
      const Record& piece = pieces_[start - starts_.begin()];
      const std::size_t count = std::min<std::uint64_t>(out.size(), start[1] - offset);
      LC_RETURN_IF_ERROR(ReadExactly(piece, piece.offset + (offset - start[0]), out.first(count)));
      out = out.subspan(count);
      offset += count;
    }
    return absl::OkStatus();
  }

  std::vector<Record> pieces_;
  std::vector<std::uint64_t> starts_;  // Of each piece, and the end of the last.
};

class ZeroSource final : public DerivedSource {
 public:
  using DerivedSource::DerivedSource;

 private:
  absl::Status Fill(std::uint64_t /*offset*/, std::span<std::byte> out) override {
    std::fill(out.begin(), out.end(), std::byte{0});
    return absl::OkStatus();
  }
};

class RefusingSource final : public DerivedSource {
 public:
  RefusingSource(const std::shared_ptr<ByteSource>& file, std::uint64_t size, std::string reason)
      : DerivedSource(file, size), reason_(std::move(reason)) {}

 private:
  absl::Status Fill(std::uint64_t /*offset*/, std::span<std::byte> /*out*/) override {
    return Unsupported(reason_);
  }

  std::string reason_;
};

// Resolves the deferred parts. Null if one of them turns out to have no checksums.
absl::StatusOr<std::shared_ptr<const RangeChecksums>> UnionOfChecksums(
    std::span<const std::shared_ptr<const RangeChecksums>> parts) {
  auto all = std::make_shared<RangeChecksums>();
  for (std::shared_ptr<const RangeChecksums> part : parts) {
    if (part->deferred) {
      LC_ASSIGN_OR_RETURN(part, part->deferred());
    }
    if (part == nullptr) return nullptr;
    all->ranges.insert(all->ranges.end(), part->ranges.begin(), part->ranges.end());
  }
  return all;
}

}  // namespace

Record DecodedFromLatin1(Record record, std::uint64_t bytes) {
  auto source = std::make_shared<Latin1Source>(record, bytes);
  return WithPayload(std::move(record), std::move(source));
}

absl::StatusOr<Record> WithCastElements(Record record, DataType dtype) {
  LC_ASSIGN_OR_RETURN(const Conversion conversion, Conversion::For(record.dtype, dtype));
  auto source = std::make_shared<CastSource>(record, conversion);
  record.dtype = dtype;
  return WithPayload(std::move(record), std::move(source));
}

Record Joined(std::vector<Record> pieces) {
  std::vector<std::uint64_t> starts = {0};
  for (const Record& piece : pieces) starts.push_back(starts.back() + piece.bytes);
  Record first = pieces.front();
  first.range_checksums = RangeChecksumsOfAll(pieces);
  return WithPayload(std::move(first),
                     std::make_shared<JoinedSource>(std::move(pieces), std::move(starts)));
}

std::shared_ptr<const RangeChecksums> RangeChecksumsOfAll(std::span<const Record> pieces) {
  std::vector<std::shared_ptr<const RangeChecksums>> parts;
  for (const Record& piece : pieces) {
    if (!piece.range_checksums) return nullptr;
    parts.push_back(piece.range_checksums);
  }
  if (parts.empty()) return nullptr;

  const bool is_deferred =
      std::ranges::any_of(parts, [](const auto& part) { return part->deferred != nullptr; });
  if (!is_deferred) return UnionOfChecksums(parts).value_or(nullptr);
  return std::make_shared<const RangeChecksums>(
      RangeChecksums{.deferred = [parts = std::move(parts)] { return UnionOfChecksums(parts); }});
}

Record UnsupportedRecord(const std::shared_ptr<ByteSource>& file, std::string type,
                         std::string reason, const std::optional<Shape>& shape) {
  // It claims one byte, so that whatever would take its values has to read, and fails.
  auto source = std::make_shared<RefusingSource>(file, 1, reason);
  UnsupportedTensor tensor{std::move(type), std::move(reason), shape.has_value()};
  Record record{.dtype = DataType::kUInt8,
                .unsupported = std::make_shared<const UnsupportedTensor>(std::move(tensor))};
  if (shape) record.shape = *shape;
  return WithPayload(std::move(record), std::move(source));
}

Record Zeroed(Record record) {
  if (record.unsupported) return record;
  record.range_checksums = nullptr;
  auto source = std::make_shared<ZeroSource>(record.source, LoadedBytes(record));
  return WithPayload(std::move(record), std::move(source));
}

}  // namespace loadcombine
