// A caller's memory as a byte source.
#include <algorithm>

#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {
namespace {

class MemorySource final : public ByteSource {
 public:
  MemorySource(std::string name, std::string_view bytes)
      : ByteSource(std::move(name)), bytes_(std::as_bytes(std::span(bytes))) {}

  std::optional<std::uint64_t> size() const override { return bytes_.size(); }
  const std::byte* memory() const override { return bytes_.data(); }

  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) override {
    const auto rest = bytes_.subspan(std::min<std::uint64_t>(offset, bytes_.size()));
    const std::size_t count = std::min(rest.size(), out.size());
    std::copy_n(rest.begin(), count, out.begin());
    return count;
  }

 private:
  std::span<const std::byte> bytes_;
};

}  // namespace

std::shared_ptr<ByteSource> OpenMemory(std::string_view bytes, std::string name) {
  return std::make_shared<MemorySource>(std::move(name), bytes);
}

}  // namespace loadcombine
