#include "serialize/io/memory_source.h"

#include <algorithm>

#include "core/interruption.h"
#include "core/status.h"

namespace loadcombine {
namespace {

class MemorySource final : public ByteSource {
 public:
  MemorySource(std::string name, std::string_view bytes)
      : ByteSource(std::move(name)), bytes_(std::as_bytes(std::span(bytes))) {}

  std::optional<std::uint64_t> size() const override { return bytes_.size(); }
  const std::byte* memory() const override { return bytes_.data(); }

  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) override {
    LC_RETURN_IF_ERROR(CheckInterruption());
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

std::shared_ptr<ByteSource> OwnMemory(std::string bytes, std::string name) {
  struct Owner {
    Owner(std::string held, std::string label)
        : bytes(std::move(held)), source(std::move(label), bytes) {}
    std::string bytes;
    MemorySource source;
  };
  const auto owner = std::make_shared<Owner>(std::move(bytes), std::move(name));
  return {owner, &owner->source};
}

absl::StatusOr<std::string> ReadAll(ByteSource& source, const Limits& limits, Limit limit) {
  LC_RETURN_IF_ERROR(limits.Check(limit, source.size().value_or(0)));
  std::string bytes;
  bytes.reserve(source.size().value_or(0) + kSpareCapacity);

  // The reads ask for more than is expected, so that a short one shows the end. Each is small
  // enough for an interruption not to wait long.
  for (std::size_t goal = source.size().value_or(4096) + 1;;) {
    const std::size_t before = bytes.size();
    if (before == goal) goal += goal / 4 + 4096;
    const std::size_t wanted = std::min(goal - before, kBytesBetweenPolls);
    bytes.resize(before + wanted);
    LC_ASSIGN_OR_RETURN(
        const std::size_t got,
        source.Read(before, std::as_writable_bytes(std::span(bytes).subspan(before))));
    bytes.resize(before + got);
    LC_RETURN_IF_ERROR(limits.Check(limit, bytes.size()));
    if (got < wanted) break;
  }
  if (!source.size()) bytes.shrink_to_fit();
  return bytes;
}

absl::StatusOr<std::string> ReadWhole(const std::shared_ptr<ByteSource>& source,
                                      const Limits& limits, Limit limit) {
  absl::StatusOr<std::string> bytes = ReadAll(*source, limits, limit);
  LC_RETURN_IF_ERROR(Annotate(source->name(), source->CheckUnchanged()));
  LC_RETURN_IF_ERROR(Annotate(source->name(), bytes.status()));
  return bytes;
}

absl::StatusOr<std::shared_ptr<ByteSource>> Seekable(std::shared_ptr<ByteSource> source,
                                                     const Limits& limits) {
  if (source->size()) return source;
  LC_ASSIGN_OR_RETURN(std::string bytes, ReadWhole(source, limits, Limit::kMemory));
  return OwnMemory(std::move(bytes), source->name());
}

}  // namespace loadcombine
