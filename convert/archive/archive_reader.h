// One pass over a tar or zip archive, by libarchive.
#pragma once

#include <deque>
#include <functional>
#include <set>
#include <vector>

#include "convert/archive/tar_layout.h"
#include "convert/archive/zip_layout.h"
#include "loadcombine/core/limits.h"
#include "serialize/format/range_checksums.h"
#include "serialize/io/read_ahead.h"
#include "serialize/io/sequential_source.h"

struct archive;

namespace loadcombine {

enum class ArchiveFormat : std::uint8_t { kTar, kTarGz, kZip };

struct Archive {
  std::shared_ptr<ByteSource> file;  // It can seek.
  ArchiveFormat format;
  Limits limits;
  bool is_headers_only = false;          // Mostly headers are read, so reads are short.
  std::shared_ptr<const ZipLayout> zip;  // Set for a zip.
};

struct ArchiveEntry {
  std::string name;
  bool is_file = false;
  std::string link;  // For a link: its target, from the top of the archive.
  bool is_hard_link = false;
  std::uint64_t size = 0;
  // Where its bytes lie in the archive, if they lie there as they are.
  std::optional<std::uint64_t> offset;
  bool is_folder = false;
  // Of a zip's member that has an offset: its CRC, as one range. For the records that lie in it.
  std::shared_ptr<const RangeChecksums> checksums;
  ByteRange packed;  // Of a zip's member: its bytes as they are in the file.
};

// Applies the limit on how far compressed or repeated data may grow.
absl::Status CheckExpansion(
    const Limits& limits, std::uint64_t packed, std::uint64_t unpacked,
    std::string_view cause = "the file is cut short, or compressed more than a model can be");

// Errors do not name the archive.
class ArchiveReader {
 public:
  static absl::StatusOr<std::unique_ptr<ArchiveReader>> Open(const Archive& packed);
  ArchiveReader(const ArchiveReader&) = delete;
  ArchiveReader& operator=(const ArchiveReader&) = delete;
  ~ArchiveReader();

  // Nothing after the last entry. By then a tar.gz has passed its CRC.
  absl::StatusOr<std::optional<ArchiveEntry>> Next();

  // The next bytes of that entry, and never more than its size. Short only at its end, where a
  // zip's CRC is checked.
  absl::StatusOr<std::size_t> Read(std::span<std::byte> out);
  // All of those, in memory.
  absl::StatusOr<std::string> ReadRest(const Limits& limits, Limit limit);

  // Call these three only after Next has reached the end.
  // The bytes that belong to no member, but for the zeros that pad a tar.
  const std::vector<UnusedBytes>& unused() const { return unused_; }
  // Null for a zip.
  const TarLayout* tar_layout() const { return zip_ == nullptr ? &tar_ : nullptr; }
  // As FindSplicedMembers. That reads the archive again, so it is asked only of a tar that ends
  // oddly or is small. It can add to unused().
  absl::StatusOr<std::map<std::size_t, absl::Status>> UntrustedMembers();

 private:
  explicit ArchiveReader(const Archive& packed);

  absl::Status Start();
  absl::Status Finish();
  void ReadZipHeadersAhead();
  void EndTarEntry();
  std::shared_ptr<const RangeChecksums> ChecksumsOf(const ArchiveEntry& entry,
                                                    std::uint64_t data_offset) const;
  absl::Status Failure(bool is_truncated = false) const;
  // libarchive's callbacks.
  std::int64_t Feed(const void** buffer);
  std::int64_t MoveTo(std::int64_t offset, int whence);

  std::shared_ptr<ByteSource> file_;
  std::shared_ptr<ByteSource> bytes_;  // The archive's, once it is unpacked or cut out of the file.
  ArchiveFormat format_;
  std::vector<std::byte> buffer_;
  std::shared_ptr<const ZipLayout> zip_;
  TarLayout tar_;
  std::uint64_t offset_ = 0;
  std::uint64_t run_start_ = 0;  // Where the last seek led.
  std::optional<ReadAhead> headers_ahead_;
  ByteRange buffered_;  // What `buffer_` holds.
  std::vector<UnusedBytes> unused_;
  absl::Status read_failure_;  // libarchive would lose its code and wording.
  // Of the current entry.
  absl::Status unreadable_;  // Why its bytes cannot be read.
  std::uint64_t unread_ = 0;
  archive* archive_;
};

// The entry that a reader is at, as a stream. It borrows the reader.
class CurrentMember final : public SequentialSource {
 public:
  explicit CurrentMember(ArchiveReader& reader) : SequentialSource(""), reader_(reader) {}

 private:
  absl::StatusOr<std::size_t> ReadNext(std::span<std::byte> out) override {
    return reader_.Read(out);
  }

  ArchiveReader& reader_;
};

// The entries of a zip, read once and only as far as they are asked for. Errors do not name it.
class ZipListing {
 public:
  ZipListing(std::shared_ptr<ByteSource> file, ZipLayout layout, const Limits& limits)
      : archive_{std::move(file), ArchiveFormat::kZip, limits, /*is_headers_only=*/true,
                 std::make_shared<const ZipLayout>(std::move(layout))} {}

  const Archive& archive() const { return archive_; }

  // Null past the last entry. The pointer lasts as long as the listing.
  absl::StatusOr<const ArchiveEntry*> At(std::size_t position);
  // Lists the rest first.
  absl::StatusOr<const ArchiveReader*> ReaderAtEnd();

  // For ModelInfo::verify_checksums, once all are listed. It passes over the `skipped` positions,
  // which are verified in another way, such as by unpacking. Its errors name the zip.
  std::function<absl::Status()> CrcVerifier(const std::set<std::size_t>& skipped) const;

 private:
  Archive archive_;
  std::unique_ptr<ArchiveReader> reader_;
  std::deque<ArchiveEntry> entries_;
  bool is_complete_ = false;
};

}  // namespace loadcombine
