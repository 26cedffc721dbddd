// What a combined file holds: records, as found and as expected.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loadcombine/core/dtype.h"
#include "loadcombine/core/shape.h"
#include "loadcombine/serialize/byte_source.h"
#include "loadcombine/vocab/vocab.h"

namespace loadcombine {

enum class RecordKind : std::uint8_t { kDense, kVocab, kSelectedRows };

// "dense", "vocab" or "selected_rows".
std::string_view NameOf(RecordKind kind);

// What a program or a caller knows of a record before it is read. Whatever is given is checked.
struct RecordSpec {
  RecordKind kind = RecordKind::kDense;
  std::optional<std::string> name;
  std::optional<DataType> dtype;
  std::optional<Shape> shape;           // A negative dimension matches any size.
  std::optional<VocabMode> vocab_mode;  // Overrides the load's.

  bool operator==(const RecordSpec&) const = default;
};

// A record whose header has been read and checked.
struct Record {
  std::shared_ptr<ByteSource> source;
  std::uint64_t number = 0;  // Its position in the source, from 0.
  std::uint64_t header_offset = 0;
  std::uint64_t offset = 0;  // Of the payload: the elements, or a vocabulary's entries.
  std::uint64_t bytes = 0;   // Of the payload.

  RecordKind kind = RecordKind::kDense;
  std::optional<std::string> name;

  // kDense and kSelectedRows.
  DataType dtype = DataType::kFloat32;
  Shape shape;
  LoD lod;

  // kSelectedRows.
  std::vector<std::int64_t> rows;
  std::int64_t height = 0;

  // kVocab. The count is of the entries stored, before any is dropped.
  std::uint64_t tokens = 0;
  std::optional<VocabMode> vocab_mode;
};

// A record for rows [begin, end) of a dense one, without its LoD.
absl::StatusOr<Record> SliceRows(Record record, std::int64_t begin, std::int64_t end);

// "model.pdiparams: record 3 (conv.w_0) at offset 812", safe to print.
std::string Describe(const Record& record);

}  // namespace loadcombine
