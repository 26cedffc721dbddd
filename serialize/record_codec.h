// The bytes of a record, as docs/format.md lays them out.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "loadcombine/core/dense_tensor.h"
#include "loadcombine/serialize/record.h"
#include "serialize/cursor.h"

namespace loadcombine {

inline constexpr std::size_t kMaxDescriptorBytes = 16 << 20;  // Paddle's are under 100 bytes.
inline constexpr std::size_t kMaxTokenBytes = 16 << 20;

// Tells a dense record from a vocabulary by its first bytes.
absl::StatusOr<RecordKind> GuessKind(Cursor& cursor);

// Reads and checks a record of `record.kind`, and fills in all that the bytes say. The cursor is
// left at a tensor's payload, or past a vocabulary's, whose size only a walk can tell.
absl::Status ReadHeader(Cursor& cursor, Record& record);

// Reads the `count` entries at the cursor, adding them to `vocab` unless it is null.
absl::Status ReadVocabEntries(Cursor& cursor, std::uint64_t count, Vocab* vocab);

// All that comes before the payload, which will be stored as `dtype`.
std::string EncodeHeader(const DenseTensor& tensor, DataType dtype);
std::string EncodeHeader(const SelectedRows& selected, DataType dtype);

// A whole record.
absl::StatusOr<std::string> EncodeVocab(const Vocab& vocab);

// A SelectedRows needs a row of values for each id. Paddle's sparse tables keep spare rows, and
// use ids beyond their height, so neither is an error.
absl::Status CheckRows(std::size_t rows, const Shape& shape);

}  // namespace loadcombine
