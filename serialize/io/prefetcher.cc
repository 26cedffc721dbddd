#include "serialize/io/prefetcher.h"

#include <algorithm>
#include <utility>

#include "core/platform/platform.h"

namespace loadcombine {
namespace {

std::uint64_t HugePagesUpTo(std::uint64_t end) {
  return (end + kHugePageBytes - 1) / kHugePageBytes;
}

}  // namespace

Prefetcher::Prefetcher(Buffer mapping, std::uint64_t start)
    : mapping_(std::move(mapping)), start_(start), is_fetched_(HugePagesUpTo(mapping_.size())) {}

std::optional<Prefetcher> Prefetcher::For(const ByteSource& source) {
  const std::optional<FileRegion> region = source.file_region();
  if (!region) return std::nullopt;
  const std::uint64_t pages = HugePagesUpTo(region->start + source.size().value_or(0));
  std::optional<Buffer> mapping = MapForPrefetch(region->descriptor, pages * kHugePageBytes);
  if (!mapping) return std::nullopt;
  return Prefetcher(*std::move(mapping), region->start);
}

// The last page goes first, since another thread may be reading the first one already.
void Prefetcher::Fetch(std::uint64_t offset, std::uint64_t bytes) const {
  const std::uint64_t first = (start_ + offset) / kHugePageBytes;
  const std::uint64_t end = HugePagesUpTo(start_ + offset + bytes);
  for (auto page = std::min<std::uint64_t>(end, is_fetched_.size()); page-- > first;) {
    if (is_fetched_[page]) continue;
    ReadHugePageIntoCache(mapping_.data() + page * kHugePageBytes);
    is_fetched_[page] = true;
  }
}

}  // namespace loadcombine
