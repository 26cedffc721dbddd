// Records whose payload does not lie in a file as one run of bytes.
#pragma once

#include <algorithm>

#include "core/status.h"
#include "loadcombine/serialize/record.h"

namespace loadcombine {

// The base of the sources that compute a tensor's bytes from those of a file. With these, every
// record is one run of row-major bytes, however its format stores it. So loading, slicing, casting,
// comparing and converting need to know of no other layout.
class DerivedSource : public ByteSource {
 public:
  DerivedSource(const std::shared_ptr<ByteSource>& file, std::uint64_t size)
      : DerivedSource(file, size, file->name()) {}
  DerivedSource(const std::shared_ptr<ByteSource>& file, std::uint64_t size, std::string name)
      : ByteSource(std::move(name), file), size_(size) {}

  std::optional<std::uint64_t> size() const final { return size_; }

  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) final {
    if (offset >= size_ || out.empty()) return 0;
    out = out.first(std::min<std::uint64_t>(out.size(), size_ - offset));
    LC_RETURN_IF_ERROR(Fill(offset, out));
    return out.size();
  }

  // Its offsets are not the file's. A subclass that knows what it will read there overrides this.
  void WillRead(std::uint64_t /*offset*/, std::uint64_t /*bytes*/,
                ReadAhead& /*ahead*/) const override {}

 protected:
  // `out` is not empty, and ends within the source.
  virtual absl::Status Fill(std::uint64_t offset, std::span<std::byte> out) = 0;

 private:
  std::uint64_t size_;
};

// `record` with all of `source` as its payload. It keeps its range checksums, which are of the
// file.
inline Record WithPayload(Record record, std::shared_ptr<ByteSource> source) {
  record.offset = 0;
  record.bytes = source->size().value_or(0);
  record.source = std::move(source);
  record.seal = nullptr;
  record.view = std::nullopt;
  return record;
}

// `record`'s payload is UTF-8 text, of which each character up to U+00FF stands for one byte. The
// result has those, which must be `bytes` many. The text is not looked at until it is read.
Record DecodedFromLatin1(Record record, std::uint64_t bytes);

// `record`, which has no view, with its elements cast. Fails unless both types are floating.
absl::StatusOr<Record> WithCastElements(Record record, DataType dtype);

// The first of `pieces`, with the payloads of all, end to end. The caller gives it its shape.
Record Joined(std::vector<Record> pieces);

// For a record that is put together from `pieces`. Null unless each has range checksums.
// They are deferred if those of any piece are.
std::shared_ptr<const RangeChecksums> RangeChecksumsOfAll(std::span<const Record> pieces);

// The record of a tensor in `file` that cannot be loaded. Its source refuses every read. The caller
// gives it its name. `type` and `reason` are as in UnsupportedTensor, and `shape` is nothing if it
// is not known.
Record UnsupportedRecord(const std::shared_ptr<ByteSource>& file, std::string type,
                         std::string reason, const std::optional<Shape>& shape);

// `record` with every byte zero. An unsupported one stays as it is.
Record Zeroed(Record record);

}  // namespace loadcombine
