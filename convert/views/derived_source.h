// The base of the sources that work out a tensor's bytes from those of a file.
#pragma once

#include <algorithm>

#include "core/status.h"
#include "loadcombine/serialize/record.h"

namespace loadcombine {

// With these, every record is one run of row-major bytes, however its format stores it. So loading,
// slicing, casting, comparing and converting need to know of no other layout.
class DerivedSource : public ByteSource {
 public:
  DerivedSource(const std::shared_ptr<ByteSource>& file, std::uint64_t size)
      : ByteSource(file->name()), file_(file), size_(size) {}

  std::optional<std::uint64_t> size() const final { return size_; }
  absl::Status CheckUnchanged() const final { return file_->CheckUnchanged(); }

  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) final {
    if (offset >= size_ || out.empty()) return 0;
    out = out.first(std::min<std::uint64_t>(out.size(), size_ - offset));
    LC_RETURN_IF_ERROR(Fill(offset, out));
    return out.size();
  }

 protected:
  // `out` is not empty, and ends within the source.
  virtual absl::Status Fill(std::uint64_t offset, std::span<std::byte> out) = 0;

 private:
  std::shared_ptr<ByteSource> file_;
  std::uint64_t size_;
};

// `record` with all of `source` as its payload.
inline Record WithPayload(Record record, std::shared_ptr<ByteSource> source) {
  record.offset = 0;
  record.bytes = source->size().value_or(0);
  record.source = std::move(source);
  record.seal = nullptr;
  record.view = std::nullopt;
  return record;
}

}  // namespace loadcombine
