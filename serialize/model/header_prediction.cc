#include "serialize/model/header_prediction.h"

#include <vector>

#include "serialize/format/tensor_desc.h"

namespace loadcombine {
namespace {

// What a Cursor reads at a header, with room for a LoD.
constexpr std::uint64_t kBytesAtHeader = 4 << 10;

std::optional<std::uint64_t> PlainRecordBytes(const RecordSpec& spec) {
  constexpr std::uint64_t kFixedHeaderBytes = 4 + 8 + 4 + 4;  // Two versions and two counts.
  if (spec.kind != RecordKind::kDense || !spec.dtype || !spec.shape) return std::nullopt;
  const absl::StatusOr<std::uint64_t> payload = ByteSize(*spec.dtype, *spec.shape);
  if (!payload.ok()) return std::nullopt;
  return kFixedHeaderBytes + EncodeTensorDesc(*spec.dtype, *spec.shape).size() + *payload;
}

}  // namespace

void HeaderPrediction::PredictAfter(const Record& record) {
  const std::vector<RecordSpec>& specs = *part_.expected;
  const std::uint64_t size = part_.source->size().value_or(0);
  next_unknown_ = specs.size();
  if (record.seal) return;  // An indexed file's headers hold more than the program knows.

  std::vector<std::uint64_t> offsets;
  std::uint64_t offset = record.offset + record.bytes;
  for (std::uint64_t next = record.number + 1; next < specs.size() && offset < size; ++next) {
    offsets.push_back(offset);
    const std::optional<std::uint64_t> bytes = PlainRecordBytes(specs[next]);
    if (!bytes) {
      next_unknown_ = next;
      break;
    }
    offset += *bytes;
  }

  // A single header is left to the source, whose guesses an announced read would hide it from.
  if (offsets.size() < 2) return;
  ahead_.emplace(ReadAheadOptions{.is_for_headers = true});
  for (const std::uint64_t each : offsets) ahead_->Add(*part_.source, each, kBytesAtHeader);
  ahead_->Start();
}

std::unique_ptr<ReadAhead> ReadFirstHeadersAhead(std::span<const ModelPart> parts) {
  if (parts.size() < 2 || parts[0].source == nullptr || !parts[0].source->reads_ahead())
    return nullptr;
  auto ahead = std::make_unique<ReadAhead>(ReadAheadOptions{.is_for_headers = true});
  for (const ModelPart& part : parts) {
    if (part.source != nullptr) ahead->Add(*part.source, 0, kBytesAtHeader);
  }
  ahead->Start();
  return ahead;
}

}  // namespace loadcombine
