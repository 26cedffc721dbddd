// Divides the reading of a model among the ranks of a job.
//
//   records    |a........| |b..............................| |c.....|
//   wanted by  |all      | |all, whole or by columns        | |rank 2|
//   segments   |0             |1            |2              |
//   read by    |rank 0        |rank 1       |rank 2         | |rank 2, for itself
//
// Segments are of equal size, and each is one broadcast. Every rank makes the same plan from the
// same wants, so no plan is sent.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "loadcombine/serialize/record.h"

namespace loadcombine {

// What one rank will read of one record. Ranks send these as bytes, so there is no padding.
struct Want {
  std::uint64_t record;  // Its position in the model.
  // From the first byte of payload that it needs to the last, with any gaps.
  std::uint64_t begin;
  std::uint64_t end;
  std::uint64_t value_bytes;  // After slicing and casting.
  std::uint32_t stage;        // A rank reads its records by stages, and each stage in file order.
  // One rank must read the whole record, and verify it for the others.
  std::uint16_t is_indivisible;
  std::uint16_t verifies;
};

struct RankWants {
  std::vector<Want> wants;
  // Equal for ranks whose files are known to have the same bytes.
  std::size_t copy = 0;
  // It hashes the files as it reads them, so it must read all that any rank gets.
  bool hashes = false;
};

// A range of one record's payload.
struct SegmentPart {
  std::size_t record;
  std::uint64_t begin;
  std::uint64_t end;
  std::uint64_t offset = 0;  // In the segment.
  bool is_indivisible = false;
  bool is_verified_by_reader = false;
};

struct Segment {
  std::vector<SegmentPart> parts;
  std::uint64_t bytes = 0;
  // One rank for each copy of the files. They compare what they have read, and the first sends it.
  std::vector<std::size_t> readers;
};

// The records from the end of the batch before up to `record_end`, which need no segment from
// `segment_end` on.
struct SharedBatch {
  std::size_t record_end;
  std::size_t segment_end;
};

struct SharingPlan {
  std::vector<Segment> segments;     // In the order in which they are sent.
  std::vector<SharedBatch> batches;  // At least one.
  std::uint64_t segment_bytes = 0;   // Only an indivisible record makes a segment larger.
};

struct SharingLimits {
  std::uint64_t segment_bytes;
  // For streams, whose wants have one stage: the most that a rank's values of one batch may use,
  // unless the batch is one record.
  std::optional<std::uint64_t> batch_bytes;
};

// Bytes that several ranks need go into segments, and the rest is left to the rank that wants it.
// If the ranks have several copies, or one of them hashes, all that is wanted goes into segments.
absl::StatusOr<SharingPlan> PlanSharing(std::span<const Record> records,
                                        std::span<const RankWants> ranks,
                                        const SharingLimits& limits);

}  // namespace loadcombine
