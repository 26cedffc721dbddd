#include "serialize/load/mapper.h"

#include "serialize/format/runs.h"

namespace loadcombine {

std::optional<Buffer> Mapper::ViewOf(const Record& record) {
  const std::uint64_t bytes = LoadedBytes(record);
  const Runs runs(record);
  if (bytes == 0 || !runs.is_contiguous()) return std::nullopt;
  if (source_ != record.source.get()) {
    source_ = record.source.get();
    mapping_ = source_->Map();
  }
  const std::uint64_t offset = record.offset + runs.OffsetOf(0);
  if (!mapping_ || offset + bytes > mapping_->size()) return std::nullopt;
  std::byte* start = mapping_->data() + offset;
  if (reinterpret_cast<std::uintptr_t>(start) % kBufferAlignment != 0) return std::nullopt;
  return mapping_->Share(start, bytes);
}

}  // namespace loadcombine
