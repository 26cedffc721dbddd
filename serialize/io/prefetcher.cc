#include "serialize/io/prefetcher.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "core/platform/platform.h"
#include "core/status.h"

namespace loadcombine {
namespace {

std::uint64_t HugePagesUpTo(std::uint64_t end) {
  return (end + kHugePageBytes - 1) / kHugePageBytes;
}

}  // namespace

Prefetcher::Prefetcher(Buffer mapping, FileDescriptor file, std::uint64_t start,
                       std::uint64_t pages)
    : mapping_(std::move(mapping)), file_(std::move(file)), start_(start), is_fetched_(pages) {}

std::optional<Prefetcher> Prefetcher::For(const ByteSource& source) {
  const std::optional<FileRegion> region = source.file_region();
  if (!region) return std::nullopt;
  const std::uint64_t pages = HugePagesUpTo(region->start + source.size().value_or(0));
  if (source.reads_ahead()) {
    absl::StatusOr<FileDescriptor> file = FileDescriptor::Duplicate(region->descriptor);
    if (!file.ok()) return std::nullopt;
    return Prefetcher(Buffer(), *std::move(file), region->start, pages);
  }
  std::optional<Buffer> mapping = MapForPrefetch(region->descriptor, pages * kHugePageBytes);
  if (!mapping) return std::nullopt;
  return Prefetcher(*std::move(mapping), FileDescriptor(), region->start, pages);
}

absl::Status Prefetcher::FetchPage(std::uint64_t page) const {
  if (!file_.valid()) {
    ReadHugePageIntoCache(mapping_.data() + page * kHugePageBytes);
    return absl::OkStatus();
  }
  return WithoutExceptions([&]() -> absl::Status {
    thread_local Buffer discarded;
    if (discarded.data() == nullptr) {
      LC_ASSIGN_OR_RETURN(discarded, AllocateForReads(kHugePageBytes));
    }
    return file_.Read(page * kHugePageBytes, {discarded.data(), kHugePageBytes}).status();
  });
}

// The last page goes first, since another thread may be reading the first one already.
absl::Status Prefetcher::Fetch(std::uint64_t offset, std::uint64_t bytes) const {
  const std::uint64_t first = (start_ + offset) / kHugePageBytes;
  const std::uint64_t end = HugePagesUpTo(start_ + offset + bytes);
  for (auto page = std::min<std::uint64_t>(end, is_fetched_.size()); page-- > first;) {
    if (is_fetched_[page]) continue;
    LC_RETURN_IF_ERROR(FetchPage(page));
    is_fetched_[page] = true;
  }
  return absl::OkStatus();
}

// The cold case of scripts/bench: four threads with stripes of 8 MiB reach the disk's limit.
PrefetchThreads::PrefetchThreads(std::span<const Range> ranges) {
  constexpr std::size_t kThreads = 4;
  constexpr std::uint64_t kStripeBytes = 4 * kHugePageBytes;
  for (const Range& range : ranges) {
    for (std::uint64_t at = range.begin; at < range.end; at += kStripeBytes)
      stripes_.push_back({range.prefetcher, at, std::min(range.end, at + kStripeBytes)});
  }

  const auto fetch = [this](const std::stop_token& stop) {
    for (std::size_t i = next_++; i < stripes_.size(); i = next_++) {
      const Range& stripe = stripes_[i];
      for (auto at = stripe.begin; at < stripe.end; at += kHugePageBytes) {
        if (stop.stop_requested()) return;
        stripe.prefetcher->Fetch(at, 1).IgnoreError();
      }
    }
  };
  try {
    while (threads_.size() < std::min(kThreads, stripes_.size())) threads_.emplace_back(fetch);
  } catch (const std::exception&) {
    // The threads that did start take all the stripes.
  }
}

PrefetchThreads::~PrefetchThreads() {
  for (std::jthread& thread : threads_) thread.request_stop();
}

}  // namespace loadcombine
