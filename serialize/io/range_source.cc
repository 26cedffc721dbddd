// A range of another source.
#include <algorithm>

#include "core/platform/file_descriptor.h"
#include "core/status.h"
#include "loadcombine/serialize/byte_source.h"
#include "serialize/io/read_ahead.h"

namespace loadcombine {
namespace {

class RangeSource final : public ByteSource {
 public:
  RangeSource(std::string name, const std::shared_ptr<ByteSource>& whole, std::uint64_t start,
              std::uint64_t size)
      : ByteSource(std::move(name), whole),
        start_(std::min(start, kMaxEnd)),
        size_(std::min(size, kMaxEnd - start_)) {}

  std::optional<std::uint64_t> size() const override {
    return upstream().size() ? std::optional(size_) : std::nullopt;
  }

  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) override {
    if (offset >= size_) return 0;
    return upstream().Read(start_ + offset, Clip(offset, out));
  }

  absl::StatusOr<std::size_t> Peek(std::uint64_t offset, std::span<std::byte> out) override {
    if (offset >= size_) return 0;
    LC_RETURN_IF_ERROR(upstream().SkipTo(start_).status());  // Or a stream keeps all before it.
    return upstream().Peek(start_ + offset, Clip(offset, out));
  }

  absl::StatusOr<std::uint64_t> SkipTo(std::uint64_t offset) override {
    if (size()) return ByteSource::SkipTo(offset);
    LC_ASSIGN_OR_RETURN(const std::uint64_t reached,
                        upstream().SkipTo(start_ + std::min(offset, size_)));
    return std::max(reached, start_) - start_;
  }

  const std::byte* memory() const override {
    const std::byte* whole = IsInBounds() ? upstream().memory() : nullptr;
    return whole != nullptr ? whole + start_ : nullptr;
  }

  std::optional<Buffer> Map() const override {
    // An archive can have thousands of members, and each would take the addresses of all.
    if (const std::optional<FileRegion> region = file_region()) {
      const absl::StatusOr<FileDescriptor> file = FileDescriptor::Duplicate(region->descriptor);
      if (file.ok()) return file->Map(size_, region->start);
    }
    const std::optional<Buffer> whole = IsInBounds() ? upstream().Map() : std::nullopt;
    if (!whole) return std::nullopt;
    return whole->Share(whole->data() + start_, size_);
  }

  std::optional<FileRegion> file_region() const override {
    std::optional<FileRegion> region = IsInBounds() ? upstream().file_region() : std::nullopt;
    if (region) region->start += start_;
    return region;
  }

  void WillRead(std::uint64_t offset, std::uint64_t bytes, ReadAhead& ahead) const override {
    if (offset < size_) ahead.Add(upstream(), start_ + offset, std::min(bytes, size_ - offset));
  }

 private:
  static constexpr std::uint64_t kMaxEnd = INT64_MAX;  // No source is longer.

  bool IsInBounds() const { return start_ + size_ <= upstream().size().value_or(0); }

  std::span<std::byte> Clip(std::uint64_t offset, std::span<std::byte> out) const {
    return out.first(std::min<std::uint64_t>(out.size(), size_ - offset));
  }

  std::uint64_t start_;
  std::uint64_t size_;
};

}  // namespace

std::shared_ptr<ByteSource> OpenRange(const std::shared_ptr<ByteSource>& source,
                                      std::uint64_t offset, std::uint64_t size, std::string name) {
  return std::make_shared<RangeSource>(std::move(name), source, offset, size);
}

}  // namespace loadcombine
