// Reads ranges of payload into host memory, and verifies and casts them in the same pass.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/cast/cast.h"
#include "loadcombine/core/buffer.h"
#include "loadcombine/serialize/record.h"
#include "serialize/io/direct_reader.h"
#include "serialize/load/partial_sums.h"

namespace loadcombine {

struct Strategy;

// When neighbouring runs share one read.
struct ReadCoalescing {
  std::size_t window_bytes;  // The largest such read.
  std::size_t gap_bytes;     // A smaller gap between two runs is read through.
};

ReadCoalescing ReadCoalescingFor(bool is_direct);

// Fills `out` from `offset` in the record's source, without verifying checksums. Errors name
// neither the source nor the record. Within a RunReader's read of a derived source, the bytes count
// towards that reader's sums of ranges.
absl::Status ReadExactly(const Record& record, std::uint64_t offset, std::span<std::byte> out);

// Verifies bytes that are at `offset` in the payload of a record with checksums. A block that lies
// only partly in them is read from the source. Errors name the record.
absl::Status VerifyInPlace(const Record& record, std::uint64_t offset,
                           std::span<const std::byte> bytes);

// A contiguous range of whole elements in a payload. Sizes are as stored.
struct Run {
  const Record* record;
  const Conversion* conversion;
  std::uint64_t offset;  // Within the payload.
  std::size_t bytes;
  std::byte* to;
};

// One for each thread. Long runs are read straight to where they belong. All others pass through a
// window, which one read fills for many. The bytes that are verified are the ones delivered.
// Runs in rising order never make it read backwards, so it can serve a stream.
//
// It verifies block checksums by itself. Ranges it only sums, for a RangeVerifier.
class RunReader {
 public:
  // Borrows `strategy`. Without one, all reads are ordinary ones.
  explicit RunReader(bool check_sums = true, const Strategy* strategy = nullptr)
      : check_sums_(check_sums), strategy_(strategy) {}

  // Errors name the record.
  absl::Status Read(std::span<const Run> runs);
  // Fills `out` with payload as it is stored.
  absl::Status Read(const Record& record, std::uint64_t offset, std::span<std::byte> out);

  std::uint64_t direct_bytes() const { return direct_ ? direct_->bytes_read() : 0; }
  std::uint64_t realigned_bytes() const { return direct_ ? direct_->bytes_moved() : 0; }
  std::uint64_t overflows() const { return overflows_; }
  PartialSums TakePartialSums() { return std::exchange(partial_sums_, {}); }

 private:
  // A range of offsets in one source.
  struct Extent {
    bool Contains(const ByteSource* other, std::uint64_t offset) const {
      return source == other && offset >= begin && offset < end;
    }

    const ByteSource* source = nullptr;
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
  };

  bool Verifies(const Record& record) const { return check_sums_ && record.seal != nullptr; }
  bool SumsRanges(const Record& record) const;
  const ChecksummedRange* RangeToSum(const Record& record) const;
  const DirectFile* DirectFileOf(const Record& record) const;
  Extent ExtentFor(const Run& run, std::size_t bytes) const;
  bool UsesWindow(const Run& run) const;
  std::size_t BytesInWindow(const Run& run) const;

  // Each serves the start of `run`, and returns how many bytes that was.
  absl::StatusOr<std::size_t> Step(const Run& run, std::span<const Run> later);
  absl::StatusOr<std::size_t> ReadInPlace(const Run& run);
  absl::StatusOr<std::size_t> Deliver(const Run& run, std::size_t bytes, const std::byte* start);

  absl::Status CheckWhatWasRead(const Record& record, std::uint64_t offset,
                                std::span<const std::byte> bytes);
  absl::Status FillWindow(const Run& run, std::span<const Run> later);

  absl::Status ReadBuffered(const Record& record, std::uint64_t offset, std::span<std::byte> out);
  absl::Status ReadDeferred();
  void ReadDirect(std::span<DirectRead> reads);

  bool check_sums_;
  std::uint64_t overflows_ = 0;
  const Strategy* strategy_;
  std::optional<DirectReader> direct_;
  std::vector<Run> deferred_;  // Direct reads are collected, and then submitted together.
  Buffer window_;
  Extent in_window_;
  std::byte* window_start_ = nullptr;  // Where the first byte of `in_window_` is.
  Extent verified_;  // Many short runs can lie in one block, which is verified once.
  PartialSums partial_sums_;
};

}  // namespace loadcombine
