// Writes records one after another, as a plain or an indexed file.
#pragma once

#include <unordered_set>

#include "loadcombine/core/limits.h"
#include "serialize/format/record_metadata.h"
#include "serialize/io/byte_sink.h"

namespace loadcombine {

class FormatWriter {
 public:
  virtual ~FormatWriter() = default;

  // Starts a record. Of `header`, the source, the offsets and the checksums are not used.
  virtual absl::Status Begin(const Record& header) = 0;
  // Adds to its payload. Every call but the last must bring a multiple of kChecksumBlockBytes.
  virtual absl::Status Append(std::span<const std::byte> bytes) = 0;
  virtual absl::Status Finish() = 0;

  // For a format that stores the checksums of block_sums.h, which other threads can then take.
  virtual bool stores_sums() const { return false; }
  // Append, where `sums` are those of `bytes`, which no other thread can change. They may be empty.
  virtual absl::Status AppendWithSums(std::span<const std::byte> bytes,
                                      std::span<const std::uint64_t> /*sums*/) {
    return Append(bytes);
  }
};

// An indexed header holds the sums of the payload after it, and the first holds the record count.
// So headers are written as placeholders and filled in at the end, and each payload is read only
// once.
class RecordWriter final : public FormatWriter {
 public:
  // Borrows `sink`. With `metadata`, however empty, the file is indexed.
  RecordWriter(ByteSink& sink, std::optional<Metadata> metadata, Limits limits)
      : sink_(sink), metadata_(std::move(metadata)), limits_(std::move(limits)) {}

  absl::Status Begin(const Record& header) override;
  absl::Status Append(std::span<const std::byte> bytes) override;
  absl::Status Finish() override;

  bool stores_sums() const override { return metadata_.has_value(); }
  absl::Status AppendWithSums(std::span<const std::byte> bytes,
                              std::span<const std::uint64_t> sums) override;

 private:
  struct PendingHeader {
    Record header;
    RecordMetadata metadata;
  };

  absl::StatusOr<std::string> PlaceholderHeader(const Record& header);
  absl::Status Write(std::span<const std::byte> bytes);

  ByteSink& sink_;
  std::optional<Metadata> metadata_;
  Limits limits_;
  std::uint64_t count_ = 0;
  std::uint64_t written_ = 0;
  bool has_selected_rows_ = false;
  std::vector<PendingHeader> pending_;
  std::unordered_set<std::string> keys_;
};

}  // namespace loadcombine
