// Tells the read-ahead which records are about to be read.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "core/platform/fork_safe_mutex.h"
#include "loadcombine/serialize/load.h"
#include "loadcombine/serialize/record.h"
#include "serialize/io/read_ahead.h"

namespace loadcombine {

// Adds what it takes to load `part` of the record's LoadedBytes, or else all of them.
void AddPayload(const Record& record, Interval part, ReadAhead& ahead);
void AddPayload(const Record& record, ReadAhead& ahead);

// Gives read-ahead to the remote sources of records that a caller has made.
void GiveReadAhead(std::span<Record> records);

// Reads ahead of a caller that looks up one record at a time. After three lookups in the order of
// the list, of the files or of the names, it fetches twice as much as they have read since then, up
// to kMaxBytesAhead. Any other lookup ends that. Thread-safe, and safe in a forked child.
class LookupPredictor {
 public:
  static constexpr std::uint64_t kMaxBytesAhead = ReadAheadOptions::kMaxWindowBytes;

  // It keeps the records only if one of their sources is slow.
  LookupPredictor(std::span<const Record> records, const LoadOptions& options);

  bool is_active() const { return !records_.empty(); }

  // Call before all of the record at `position` in the list is read.
  void NoteLookup(std::size_t position);

 private:
  struct Order {
    std::vector<std::size_t> positions;  // In this order.
    std::vector<std::size_t> ranks;      // The inverse.
  };

  // A run of lookups in one order.
  struct Run {
    struct Batch {
      std::size_t end;  // The rank after its last record.
      std::unique_ptr<ReadAhead> ahead;
    };

    std::size_t lookups = 0;
    std::size_t last = 0;  // The rank of the latest lookup.
    std::uint64_t bytes = 0;
    std::uint64_t bytes_ahead = 0;  // Of the batches' records after that one.
    std::deque<Batch> batches;
  };

  std::uint64_t BytesAt(const Order& order, std::size_t rank) const;
  void Follow(const Order& order, std::size_t rank, Run& run,
              std::vector<std::unique_ptr<ReadAhead>>& ended) const;
  void Extend(const Order& order, Run& run) const;

  std::vector<Record> records_;
  std::size_t threads_;
  std::array<Order, 3> orders_;
  std::array<Run, 3> runs_;
  ForkSafeMutex mutex_{&runs_};
};

}  // namespace loadcombine
