#include "convert/archive/archive_reader.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <cerrno>
#include <limits>

#include "convert/archive/crc32.h"
#include "convert/archive/gzip_source.h"
#include "core/platform/paths.h"
#include "core/platform/platform.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/memory_source.h"
#include "serialize/load/range_verifier.h"

namespace loadcombine {
namespace {

// What is read of a slow source after a seek, where there may be only a header.
constexpr std::size_t kBytesAtMemberHeader = 4 << 10;

// A name that is not in the locale's encoding is given as it is. Other warnings are of damage, such
// as in a pax header, which may have held the size.
bool IsNameEncodingWarning(archive* reader) {
  const char* warning = archive_error_string(reader);
  return warning != nullptr &&
         std::string_view(warning).find("be converted") != std::string_view::npos;
}

bool IsStored(archive* reader, archive_entry* entry, ArchiveFormat format) {
  if (format == ArchiveFormat::kTar) return archive_entry_sparse_count(entry) == 0;
  return format == ArchiveFormat::kZip &&
         std::string_view(archive_format_name(reader)).ends_with("(uncompressed)");
}

// The decoders of zip's other methods allocate as much as a header tells them to.
absl::Status CheckCanUnpack(archive* reader, archive_entry* entry, ArchiveFormat format) {
  if (archive_entry_is_encrypted(entry) != 0) {
    return Unsupported("the archive is encrypted; unpack it first");
  }
  const std::string_view method = archive_format_name(reader);
  if (format != ArchiveFormat::kZip || IsStored(reader, entry, format) ||
      method.ends_with("(deflation)")) {
    return absl::OkStatus();
  }
  return Unsupported("only stored and deflated members are read, and this is ", method,
                     "; unpack it first");
}

std::shared_ptr<ByteSource> BytesOfArchive(const Archive& packed) {
  if (packed.format == ArchiveFormat::kTarGz) return Gunzip(packed.file, packed.limits);
  if (!packed.zip || packed.zip->extent.bytes == packed.file->size()) return packed.file;
  const ByteRange extent = packed.zip->extent;
  return OpenRange(packed.file, extent.offset, extent.bytes, packed.file->name());
}

// `positions` are in rising order. libarchive verifies the CRC of each.
absl::Status ReadZipMembers(Archive archive, std::span<const std::size_t> positions) {
  if (positions.empty()) return absl::OkStatus();
  archive.is_headers_only = false;
  LC_ASSIGN_OR_RETURN(const auto reader, ArchiveReader::Open(archive));
  std::vector<std::byte> bytes(128 << 10);
  for (std::size_t position = 0; !positions.empty(); ++position) {
    LC_ASSIGN_OR_RETURN(const std::optional<ArchiveEntry> entry, reader->Next());
    if (!entry) return DataLoss("the zip archive has fewer members than it had");
    if (position != positions.front()) continue;
    positions = positions.subspan(1);

    absl::StatusOr<std::size_t> got = bytes.size();
    while (got.ok() && *got == bytes.size()) got = reader->Read(bytes);
    LC_RETURN_IF_ERROR(Annotate(Printable(entry->name), got.status()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckExpansion(const Limits& limits, std::uint64_t packed, std::uint64_t unpacked,
                            std::string_view cause) {
  constexpr std::uint64_t kAlwaysAllowed = 64 << 20;
  if (unpacked <= kAlwaysAllowed) return absl::OkStatus();
  const std::uint64_t ratio = (unpacked - 1) / std::max<std::uint64_t>(packed, 1) + 1;
  return Annotate(cause, limits.Check(Limit::kExpansion, ratio));
}

absl::StatusOr<std::unique_ptr<ArchiveReader>> ArchiveReader::Open(const Archive& packed) {
  std::unique_ptr<ArchiveReader> reader(new ArchiveReader(packed));
  LC_RETURN_IF_ERROR(reader->Start());
  return reader;
}

ArchiveReader::ArchiveReader(const Archive& packed)
    : file_(packed.file),
      bytes_(BytesOfArchive(packed)),
      format_(packed.format),
      // Of a plain tar only the headers are read here.
      buffer_(format_ == ArchiveFormat::kTar || packed.is_headers_only ? 16 << 10
                                                                       : kStreamingBytes),
      zip_(packed.zip),
      archive_(archive_read_new()) {}

ArchiveReader::~ArchiveReader() { archive_read_free(archive_); }

absl::Status ArchiveReader::Start() {
  if (archive_ == nullptr) return absl::ResourceExhaustedError("out of memory");
  if (format_ == ArchiveFormat::kZip) {
    archive_read_support_format_zip_seekable(archive_);
  } else {
    archive_read_support_format_tar(archive_);
    // A tar does not state the encoding of its names, and Windows would assume its own code page.
    if (!kPathsAreBytes) archive_read_set_format_option(archive_, "tar", "hdrcharset", "UTF-8");
  }
  archive_read_set_callback_data(archive_, this);
  archive_read_set_read_callback(archive_,
                                 [](archive*, void* self, const void** buffer) -> la_ssize_t {
                                   return static_cast<ArchiveReader*>(self)->Feed(buffer);
                                 });
  if (bytes_->size()) {
    archive_read_set_seek_callback(
        archive_, [](archive*, void* self, la_int64_t offset, int whence) {
          return static_cast<ArchiveReader*>(self)->MoveTo(offset, whence);
        });
    archive_read_set_skip_callback(archive_, [](archive*, void* self, la_int64_t count) {
      auto& reader = *static_cast<ArchiveReader*>(self);
      const std::int64_t before = reader.MoveTo(0, SEEK_CUR);
      return reader.MoveTo(count, SEEK_CUR) - before;
    });
  }
  if (zip_ != nullptr && bytes_->reads_ahead()) ReadZipHeadersAhead();
  if (archive_read_open1(archive_) == ARCHIVE_OK) return absl::OkStatus();
  return Failure(/*is_truncated=*/format_ == ArchiveFormat::kZip);  // Its directory is at its end.
}

// libarchive visits each member's own header, and the directory tells where those are.
void ArchiveReader::ReadZipHeadersAhead() {
  headers_ahead_.emplace(ReadAheadOptions{.is_for_headers = true});
  // It may take the start of a header from an earlier read, and then read on from within that.
  for (const ZipMemberSpan& member : zip_->members)
    headers_ahead_->Add(*bytes_, member.offset, kBytesAtMemberHeader + kBytesAtMemberHeader / 4);
  headers_ahead_->Start();
}

std::int64_t ArchiveReader::Feed(const void** buffer) {
  std::span<std::byte> out = buffer_;
  if (bytes_->reads_ahead() && bytes_->size()) {
    // Reads grow with the run since the last seek, so that one at a header stays short.
    if (offset_ != buffered_.end()) run_start_ = offset_;
    out = out.first(
        std::clamp<std::uint64_t>((offset_ - run_start_) / 16, kBytesAtMemberHeader, out.size()));
  }
  const auto got = WithoutExceptions([&] { return bytes_->Read(offset_, out); });
  read_failure_.Update(got.status());
  if (!got.ok()) return ARCHIVE_FATAL;
  buffered_ = {offset_, *got};
  offset_ += *got;
  *buffer = buffer_.data();
  return static_cast<std::int64_t>(*got);
}

// Stops at either end, so that libarchive notices a cut.
std::int64_t ArchiveReader::MoveTo(std::int64_t offset, int whence) {
  const auto size = static_cast<std::int64_t>(bytes_->size().value_or(0));
  const std::int64_t base = whence == SEEK_SET   ? 0
                            : whence == SEEK_END ? size
                                                 : static_cast<std::int64_t>(offset_);
  const std::int64_t reached = base + std::clamp(offset, -base, size - base);
  offset_ = reached;
  return reached;
}

absl::Status ArchiveReader::Failure(bool is_truncated) const {
  LC_RETURN_IF_ERROR(read_failure_);
  const char* text = archive_error_string(archive_);
  std::string_view detail = text != nullptr ? text : "no detail";
  // libarchive sets no errno if zlib cannot allocate its state.
  if (archive_errno(archive_) == ENOMEM || detail.starts_with("Can't initialize ZIP"))
    return absl::ResourceExhaustedError("out of memory");

  while (detail.ends_with('\n')) detail.remove_suffix(1);
  is_truncated |= detail.starts_with("Truncated");
  return WithErrorKind(
      is_truncated ? ErrorKind::kTruncated : ErrorKind::kDamaged,
      DataLoss("the ", format_ == ArchiveFormat::kZip ? "zip" : "tar", " archive cannot be read (",
               Printable(detail), "); it may be incomplete or damaged"));
}

// A tar is padded with zeros. Anything else after its end, such as a second tar, is noted.
absl::Status ArchiveReader::Finish() {
  headers_ahead_.reset();
  LC_RETURN_IF_ERROR(read_failure_);
  if (zip_ != nullptr) {
    unused_.insert(unused_.end(), zip_->unused.begin(), zip_->unused.end());
    std::ranges::sort(unused_, {}, [](const UnusedBytes& each) { return each.range.offset; });
    return absl::OkStatus();
  }

  std::optional<std::uint64_t> first_unread;
  const auto end = static_cast<std::uint64_t>(archive_filter_bytes(archive_, 0));
  while (buffered_.bytes > 0 && !first_unread) {
    const std::string_view bytes(reinterpret_cast<const char*>(buffer_.data()), buffered_.bytes);
    const std::size_t at = bytes.find_first_not_of('\0', end - std::min(end, buffered_.offset));
    const void* next = nullptr;
    if (at != bytes.npos) {
      first_unread = buffered_.offset + at;
    } else if (Feed(&next) < 0) {
      return read_failure_;
    }
  }

  LC_ASSIGN_OR_RETURN(tar_.size, bytes_->SkipTo(std::numeric_limits<std::int64_t>::max()));
  tar_.zeros_end = first_unread.value_or(tar_.size);
  if (first_unread) {
    unused_.push_back(
        {{*first_unread, tar_.size - *first_unread}, "the tar archive ends before these bytes"});
  }
  return absl::OkStatus();
}

// Notes where the entry before the header that was just read ends. A sparse one takes less room
// than its size.
void ArchiveReader::EndTarEntry() {
  tar_.end_mark = archive_read_header_position(archive_);
  if (tar_.payloads.empty()) return;
  ByteRange& last = tar_.payloads.back();
  last.bytes = std::min(last.bytes, tar_.end_mark - last.offset);
}

absl::StatusOr<std::map<std::size_t, absl::Status>> ArchiveReader::UntrustedMembers() {
  // The smaller a tar, the likelier that a second one ends where the first would have.
  constexpr std::uint64_t kMaxAlwaysSearchedBytes = 1 << 20;
  const bool is_cheap = format_ == ArchiveFormat::kTar && tar_.size <= kMaxAlwaysSearchedBytes;
  if (zip_ != nullptr || (tar_.EndsAsUsual() && !is_cheap))
    return std::map<std::size_t, absl::Status>();
  return FindSplicedMembers(*bytes_, tar_, unused_);
}

absl::StatusOr<std::optional<ArchiveEntry>> ArchiveReader::Next() {
  // libarchive gives names in the thread's locale, and in the default one loses all but ASCII.
  const Utf8LocaleScope locale;
  archive_entry* entry = nullptr;
  const int result = archive_read_next_header(archive_, &entry);
  if (zip_ == nullptr) EndTarEntry();
  if (result == ARCHIVE_EOF) {
    LC_RETURN_IF_ERROR(Finish());
    return std::nullopt;
  }
  if (result != ARCHIVE_OK && !(result == ARCHIVE_WARN && IsNameEncodingWarning(archive_)))
    return Failure();

  const char* name = archive_entry_pathname(entry);
  ArchiveEntry found{.name = name != nullptr ? name : "",
                     .size = static_cast<std::uint64_t>(archive_entry_size(entry))};
  if (const char* target = archive_entry_hardlink(entry)) found.link = target;
  found.is_hard_link = !found.link.empty();
  if (const char* target = archive_entry_symlink(entry); target != nullptr && *target != '/') {
    found.link = StringOf(std::filesystem::path(found.name).parent_path() / target);
  }
  found.is_file = archive_entry_filetype(entry) == AE_IFREG && found.link.empty();
  found.is_folder = archive_entry_filetype(entry) == AE_IFDIR;

  const auto data_offset = static_cast<std::uint64_t>(archive_filter_bytes(archive_, 0));
  if (zip_ == nullptr) {
    tar_.payloads.push_back({data_offset, found.size});
  } else if (const std::optional<UnusedBytes> gap = zip_->GapAfter(data_offset)) {
    unused_.push_back(*gap);
  }

  if (const ZipMemberSpan* member = zip_ ? zip_->MemberAt(data_offset) : nullptr)
    found.packed = {zip_->extent.offset + data_offset, member->packed_bytes};
  unread_ = found.size;
  unreadable_ = CheckCanUnpack(archive_, entry, format_);
  if (unreadable_.ok() && IsStored(archive_, entry, format_)) {
    found.offset = (zip_ != nullptr ? zip_->extent.offset : 0) + data_offset;
    found.checksums = ChecksumsOf(found, data_offset);
  }
  return found;
}

std::shared_ptr<const RangeChecksums> ArchiveReader::ChecksumsOf(const ArchiveEntry& entry,
                                                                 std::uint64_t data_offset) const {
  const ZipMemberSpan* member = zip_ && entry.is_file ? zip_->MemberAt(data_offset) : nullptr;
  if (member == nullptr) return nullptr;
  const auto range = std::make_shared<ChecksummedRange>();
  range->name = entry.name;
  range->source = file_;
  range->offset = zip_->extent.offset + data_offset;
  range->bytes = entry.size;
  range->algorithm = &kCrc32;
  range->expected = member->crc;
  return std::make_shared<const RangeChecksums>(RangeChecksums{{range}});
}

absl::StatusOr<std::size_t> ArchiveReader::Read(std::span<std::byte> out) {
  LC_RETURN_IF_ERROR(unreadable_);
  std::size_t done = 0;
  // A sparse member can give nothing once, just before its last hole.
  for (int empty_reads = 0; done < out.size();) {
    // Asking for one more reaches the end, and its CRC.
    const la_ssize_t got = archive_read_data(
        archive_, &out[done], std::min<std::uint64_t>(out.size() - done - 1, unread_) + 1);
    if (got < 0) return Failure();
    if (got == 0 && unread_ == 0) break;
    if (got == 0 && ++empty_reads > 1) {
      return DataLoss("a member is shorter than the archive says; it is damaged");
    }
    if (static_cast<std::uint64_t>(got) > unread_) {
      return DataLoss("a member is longer than the archive says; it is damaged");
    }
    unread_ -= got;
    done += static_cast<std::size_t>(got);
  }
  return done;
}

absl::StatusOr<std::string> ArchiveReader::ReadRest(const Limits& limits, Limit limit) {
  CurrentMember member(*this);
  return ReadAll(member, limits, limit);
}

absl::StatusOr<const ArchiveEntry*> ZipListing::At(std::size_t position) {
  while (position >= entries_.size() && !is_complete_) {
    if (reader_ == nullptr) {
      LC_ASSIGN_OR_RETURN(reader_, ArchiveReader::Open(archive_));
    }
    LC_ASSIGN_OR_RETURN(std::optional<ArchiveEntry> entry, reader_->Next());
    is_complete_ = !entry;
    if (entry) entries_.push_back(*std::move(entry));
    LC_RETURN_IF_ERROR(archive_.limits.Check(Limit::kRecords, entries_.size()));
  }
  return position < entries_.size() ? &entries_[position] : nullptr;
}

absl::StatusOr<const ArchiveReader*> ZipListing::ReaderAtEnd() {
  LC_RETURN_IF_ERROR(At(SIZE_MAX).status());
  return reader_.get();
}

std::function<absl::Status()> ZipListing::CrcVerifier(const std::set<std::size_t>& skipped) const {
  struct Unverified {
    std::vector<std::shared_ptr<const ChecksummedRange>> stored;
    std::vector<std::size_t> packed;
  };
  const auto members = std::make_shared<Unverified>();  // ModelInfo is often copied.
  for (std::size_t position = 0; position < entries_.size(); ++position) {
    if (skipped.contains(position)) continue;
    const ArchiveEntry& entry = entries_[position];
    if (entry.checksums) {
      members->stored.push_back(entry.checksums->ranges.front());
    } else if (entry.is_file) {
      members->packed.push_back(position);
    }
  }

  return [archive = archive_, members] {
    for (const auto& range : members->stored) {
      if (range->is_verified) continue;
      LC_RETURN_IF_ERROR(Annotate(archive.file->name(), VerifyRange(*range)));
    }
    return Annotate(archive.file->name(), ReadZipMembers(archive, members->packed));
  };
}

}  // namespace loadcombine
