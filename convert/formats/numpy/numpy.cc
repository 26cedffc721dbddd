#include "convert/formats/numpy/numpy.h"

#include <cstring>

#include "convert/formats/numpy/deflated_members.h"
#include "convert/formats/numpy/npy_header.h"
#include "convert/views/gatherer.h"
#include "convert/views/payloads.h"
#include "core/cast/numbers.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/read_ahead.h"
#include "serialize/load/run_reader.h"

namespace loadcombine {
namespace {

constexpr std::string_view kNpySuffix = ".npy";

// A big-endian payload, as little-endian. The two halves of a complex number are swapped apart.
class ByteSwappedSource final : public DerivedSource {
 public:
  explicit ByteSwappedSource(const Record& record)
      : DerivedSource(record.source, record.bytes),
        stored_(record),
        word_(SizeOf(ComponentType(record.dtype))) {}

  void WillRead(std::uint64_t offset, std::uint64_t bytes, ReadAhead& ahead) const override {
    ahead.Add(*stored_.source, stored_.offset + offset, bytes);
  }

 private:
  absl::Status Fill(std::uint64_t offset, std::span<std::byte> out) override {
    // A read can start or end inside a word.
    const std::size_t lead = offset % word_;
    std::vector<std::byte> words((lead + out.size() + word_ - 1) / word_ * word_);
    LC_RETURN_IF_ERROR(ReadExactly(stored_, stored_.offset + offset - lead, words));

    for (std::size_t i = 0; i < words.size(); i += word_)
      std::reverse(words.data() + i, words.data() + i + word_);
    std::memcpy(out.data(), &words[lead], out.size());
    return absl::OkStatus();
  }

  Record stored_;
  std::size_t word_;
};

// The array whose elements start at `offset` of `source`, as it is stored.
absl::StatusOr<Record> StoredArray(const NpyHeader& header, std::shared_ptr<ByteSource> source,
                                   std::uint64_t offset) {
  LC_ASSIGN_OR_RETURN(const std::uint64_t bytes, ByteSize(header.dtype, header.shape));
  return Record{.source = std::move(source),
                .offset = offset,
                .bytes = bytes,
                .dtype = header.dtype,
                .shape = header.shape};
}

Record AsRowMajorLittleEndian(Record record, const NpyHeader& header, const Gatherer& gatherer) {
  if (header.is_big_endian)
    record = WithPayload(record, std::make_shared<ByteSwappedSource>(record));
  if (!header.is_fortran_order) return record;
  record.view = ColumnMajorView(record);
  return gatherer.Resolve(std::move(record));
}

// Saving to one open file several times puts the arrays end to end, so all of those are read.
absl::StatusOr<Checkpoint> ReadNpy(const std::shared_ptr<ByteSource>& file, const Limits& limits) {
  Checkpoint checkpoint{{{.format = "npy"}}};
  const Gatherer gatherer;
  Cursor cursor(*file);
  while (true) {
    const std::uint64_t header_offset = cursor.offset();
    LC_ASSIGN_OR_RETURN(const std::string_view next, cursor.Peek(kNpyMagic.size()));
    if (next.empty() || !kNpyMagic.starts_with(next)) break;
    LC_RETURN_IF_ERROR(limits.Check(Limit::kRecords, checkpoint.records.size() + 1));

    LC_ASSIGN_OR_RETURN(const NpyHeader header, ReadNpyHeader(cursor, limits));
    if (!header.unsupported.empty()) return Unsupported(header.unsupported);
    LC_ASSIGN_OR_RETURN(Record record, StoredArray(header, file, cursor.offset()));
    LC_RETURN_IF_ERROR(cursor.Skip(record.bytes, "the array"));
    record.header_offset = header_offset;
    checkpoint.records.push_back(AsRowMajorLittleEndian(std::move(record), header, gatherer));
  }
  LC_RETURN_IF_ERROR(CheckEndsAt(*file, cursor.offset()));
  return checkpoint;
}

// Lists an .npz in one pass that reads only the members' headers. Stored members are used in place.
class NpzReader {
 public:
  explicit NpzReader(ZipListing& zip)
      : zip_(zip), archive_(zip.archive()), deflated_(std::make_shared<DeflatedMembers>(archive_)) {
    checkpoint_.format = "npz";
  }

  absl::StatusOr<Checkpoint> Read() && {
    LC_ASSIGN_OR_RETURN(const auto reader, ArchiveReader::Open(archive_));
    for (std::size_t position = 0;; ++position) {
      LC_ASSIGN_OR_RETURN(const ArchiveEntry* entry, zip_.At(position));
      if (entry == nullptr) break;
      LC_RETURN_IF_ERROR(reader->Next().status());
      if (entry->is_folder) continue;
      if (!entry->is_file) {
        checkpoint_.omitted.push_back({entry->name, "not a file"});
        continue;
      }
      LC_RETURN_IF_ERROR(Annotate(Printable(entry->name), Add(*reader, position, *entry)));
    }
    if (checkpoint_.records.empty() && !checkpoint_.omitted.empty()) {
      const Omission& first = checkpoint_.omitted[0];
      return Unsupported("it has no array of numbers; ", Printable(first.name),
                         " is left out: ", first.reason);
    }
    checkpoint_.verify_checksums = zip_.CrcVerifier(unpacked_);
    return std::move(checkpoint_);
  }

 private:
  absl::Status Add(ArchiveReader& reader, std::size_t position, const ArchiveEntry& entry) {
    // The reader would verify a small member here, even for a load that is not to.
    const std::shared_ptr<ByteSource> member =
        entry.offset ? OpenRange(archive_.file, *entry.offset, entry.size, "")
                     : std::make_shared<CurrentMember>(reader);
    Cursor cursor(*member);
    LC_ASSIGN_OR_RETURN(const NpyHeader header, ReadNpyHeader(cursor, archive_.limits));
    const std::string name = entry.name.substr(0, entry.name.size() - kNpySuffix.size());
    if (!header.unsupported_type.empty()) {
      Record& record = checkpoint_.records.emplace_back(UnsupportedRecord(
          archive_.file, header.unsupported_type, header.unsupported, header.shape));
      record.name = name;
      record.header_offset = entry.offset.value_or(0);
      return absl::OkStatus();
    }
    if (!header.unsupported.empty()) {
      checkpoint_.omitted.push_back({name, header.unsupported});
      return absl::OkStatus();
    }

    const std::uint64_t start = cursor.offset();
    LC_ASSIGN_OR_RETURN(Record record,
                        entry.offset
                            ? StoredArray(header, archive_.file, *entry.offset + start)
                            : StoredArray(header, deflated_->Open(position, entry, start), 0));
    if (record.bytes != entry.size - start) {
      return Malformed("the header gives ", Counted(record.bytes, "byte"),
                       ", but the member holds ", entry.size - start, "; the file is damaged");
    }
    const std::uint64_t size = record.source->size().value_or(0);
    const std::uint64_t rest = size - std::min(record.offset, size);
    if (record.bytes > rest) return CutShort("the array", record.offset, record.bytes, rest);

    record.name = name;
    record.header_offset = entry.offset.value_or(0);
    record.range_checksums = entry.offset ? entry.checksums : std::make_shared<RangeChecksums>();
    if (!entry.offset && record.bytes > 0) unpacked_.insert(position);
    checkpoint_.records.push_back(AsRowMajorLittleEndian(std::move(record), header, gatherer_));
    return absl::OkStatus();
  }

  ZipListing& zip_;
  const Archive& archive_;
  std::shared_ptr<DeflatedMembers> deflated_;
  std::set<std::size_t> unpacked_;  // The positions of the members that a load inflates.
  Gatherer gatherer_;
  Checkpoint checkpoint_;
};

}  // namespace

// A zip with any other file in it is an archive, which may hold a model.
absl::StatusOr<bool> IsNumpyFile(const InputFile& file) {
  if (!file.zip) return file.head.starts_with(kNpyMagic);
  bool has_array = false;
  for (std::size_t position = 0;; ++position) {
    LC_ASSIGN_OR_RETURN(const ArchiveEntry* entry, file.zip->At(position));
    if (entry == nullptr) return has_array;
    if (!entry->link.empty() || (entry->is_file && !entry->name.ends_with(kNpySuffix)))
      return false;
    has_array |= entry->is_file;
  }
}

absl::StatusOr<Checkpoint> ReadNumpy(const InputFile& file, const OpenOptions& options) {
  return file.zip ? NpzReader(*file.zip).Read() : ReadNpy(file.source, options.limits);
}

}  // namespace loadcombine
