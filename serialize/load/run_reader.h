// Gets stretches of payload into host memory, checked and cast in the same pass.
#pragma once

#include <span>

#include "core/cast/cast.h"
#include "loadcombine/core/buffer.h"
#include "loadcombine/serialize/record.h"
#include "serialize/io/direct_reader.h"

namespace loadcombine {

struct ReadCoalescing {
  std::size_t window_bytes;
  std::size_t gap_bytes;  // Less than this between two runs is read too, to save a read.
};

ReadCoalescing ReadCoalescingFor(const ByteSource& source, bool is_direct);

// Fills `out` from `offset` in the record's source, with no check of sums. Errors name neither.
absl::Status ReadExactly(const Record& record, std::uint64_t offset, std::span<std::byte> out);

// Whole elements, in stored bytes.
struct Run {
  const Record* record;
  const Conversion* conversion;
  std::uint64_t offset;  // Within the payload.
  std::size_t bytes;
  std::byte* to;
};

// One for each thread. Long runs are read straight to where they belong. All others pass through a
// window, which one read fills for many. The bytes that are checked are the very bytes delivered.
// Runs in rising order never make it read backwards, so it can serve a stream.
class RunReader {
 public:
  // Borrows `direct_files`, the sources that are to be read around the page cache.
  explicit RunReader(bool check_sums = true, const DirectFiles* direct_files = nullptr,
                     bool use_io_uring = true)
      : check_sums_(check_sums), use_io_uring_(use_io_uring), direct_files_(direct_files) {}

  // Errors name the record.
  absl::Status Read(std::span<const Run> runs);
  // Fills `out` with payload as it is stored.
  absl::Status Read(const Record& record, std::uint64_t offset, std::span<std::byte> out);

  std::uint64_t direct_bytes() const { return direct_ ? direct_->bytes_read() : 0; }
  std::uint64_t overflows() const { return overflows_; }

 private:
  // Bytes of one source, by their offsets in it.
  struct Extent {
    bool Holds(const ByteSource* other, std::uint64_t offset) const {
      return source == other && offset >= begin && offset < end;
    }

    const ByteSource* source = nullptr;
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
  };

  bool Checks(const Record& record) const { return check_sums_ && record.seal != nullptr; }
  const DirectFile* DirectFileOf(const Record& record) const;
  Extent ExtentFor(const Run& run, std::size_t bytes) const;
  bool WantsWindow(const Run& run) const;
  std::size_t BytesInWindow(const Run& run) const;

  // Each serves the start of `run`, and returns how many bytes that was.
  absl::StatusOr<std::size_t> Step(const Run& run, std::span<const Run> later);
  absl::StatusOr<std::size_t> ReadInPlace(const Run& run);
  absl::StatusOr<std::size_t> Deliver(const Run& run, std::size_t bytes, const std::byte* start);

  absl::Status FillWindow(const Run& run, std::span<const Run> later);

  absl::Status ReadPostponed();
  void ReadAroundCache(std::span<DirectRead> reads);

  bool check_sums_;
  bool use_io_uring_;
  std::uint64_t overflows_ = 0;
  const DirectFiles* direct_files_;
  std::optional<DirectReader> direct_;
  std::vector<Run> postponed_;  // Direct reads wait for each other, to be in flight together.
  Buffer window_;
  Extent in_window_;
  Extent checked_;  // Many short runs lie in one block, which is checked once.
};

}  // namespace loadcombine
