#include "serialize/io/slow_file.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>
#include <utility>

#include "core/parallel.h"
#include "core/platform/platform.h"
#include "core/status.h"
#include "core/stopwatch.h"
#include "serialize/io/read_window.h"

namespace loadcombine {
namespace {

// A request costs as much as many kilobytes, so a few small records come with each header.
constexpr std::uint64_t kMinDemandBytes = 32 << 10;

// A longer read is split, so that several connections share it.
constexpr std::size_t kMaxReadStepBytes = 32 << 20;

bool HasUncachedPages(const FileRegion& region, std::uint64_t size) {
  std::array<std::uint64_t, 16> samples{};
  for (std::size_t i = 0; i < samples.size(); ++i)
    samples[i] = region.start + size / (2 * samples.size()) * (2 * i + 1);
  return CountUncached(region.descriptor, samples) > 0;
}

}  // namespace

SlowFile::SlowFile(const std::shared_ptr<ByteSource>& source, bool awaits_reads)
    : cache_(BlockCache::OfThisProcess()),
      blocks_(std::make_shared<CachedFile>()),
      awaits_reads_(awaits_reads),
      is_only_read_(source->is_remote() && !source->file_region()),
      is_cold_(source->is_remote() || !source->file_region()) {
  blocks_->source = source;
  blocks_->size = source->size().value_or(0);
  IsCold();
  const BlockCache::Lock lock = cache_.Acquire();
  blocks_->link = &cache_.LinkTo(source->name());
}

SlowFile::~SlowFile() {
  std::shared_ptr<ByteSource> source;  // It dies on this thread, and not under the lock.
  BlockCache::Lock lock = cache_.Acquire();
  blocks_->on_early_block = nullptr;
  ReleaseKept();
  cache_.Clear(*blocks_);
  if (!awaits_reads_) return;
  cache_.AwaitBackgroundReads(lock, *blocks_);
  source = std::move(blocks_->source);
}

bool SlowFile::IsCold() {
  if (is_cold_) return true;
  const std::optional<FileRegion> region = blocks_->source->file_region();
  if (region && HasUncachedPages(*region, blocks_->size)) is_cold_ = true;
  return is_cold_;
}

void SlowFile::SetBudget(PrefetchBudget budget) {
  const BlockCache::Lock lock = cache_.Acquire();
  if (budget_ == nullptr || kept_bytes_ == 0) budget_ = std::move(budget);
}

std::uint64_t SlowFile::StartEarly(std::uint64_t bytes) {
  const BlockCache::Lock lock = cache_.Acquire();
  if (!is_only_read_ || budget_ == nullptr || kept_bytes_ > 0) return 0;
  if (blocks_->size < LinkEstimate::kMaxRequestBytes) return 0;  // It may only be looked at.

  bytes = std::min({bytes, blocks_->size, budget_->load()});
  const std::size_t request_bytes = RequestBytesToKeep(bytes);
  KeepUpTo(bytes, request_bytes);
  blocks_->on_early_block = [this, request_bytes](std::uint64_t arrived) {
    if (budget_ != nullptr) KeepUpTo(std::min(kept_bytes_ + arrived, blocks_->size), request_bytes);
  };
  return kept_bytes_;
}

absl::StatusOr<std::size_t> SlowFile::Read(std::uint64_t offset, std::span<std::byte> out) {
  if (!is_cold_) return ReadWarm(offset, out);
  if (offset >= blocks_->size) return 0;
  out = out.first(std::min<std::uint64_t>(out.size(), blocks_->size - offset));

  BlockCache::Lock lock = cache_.Acquire();
  std::size_t done = 0;
  while (done < out.size()) {
    const std::span<std::byte> step =
        out.subspan(done, std::min(out.size() - done, kMaxReadStepBytes));
    FetchAround({offset + done, offset + done + step.size()});
    LC_ASSIGN_OR_RETURN(const std::size_t got, cache_.Read(lock, *blocks_, offset + done, step));
    done += got;
    if (got < step.size()) break;
  }
  return done;
}

// Not every mount tells what is cached, so the time of each read is watched too.
absl::StatusOr<std::size_t> SlowFile::ReadWarm(std::uint64_t offset, std::span<std::byte> out) {
  constexpr std::chrono::milliseconds kMinSlowTime{1};
  constexpr std::chrono::nanoseconds kMinSlowTimePerByte{10};
  Stopwatch stopwatch;
  absl::StatusOr<std::size_t> got = blocks_->source->Read(offset, out);
  if (stopwatch.Lap() > kMinSlowTime + kMinSlowTimePerByte * std::ssize(out)) is_cold_ = true;
  return got;
}

// Moves the windows that expect this read. If there is none, it guesses.
void SlowFile::FetchAround(Interval read) {
  bool is_expected = false;
  bool is_loading = false;
  for (ReadWindow* window : windows_) {
    is_expected |= window->NoteRead(*this, read);
    is_loading |= !window->options().is_for_headers;
  }
  // A load leaves its largest reads out of its window, so that they land in place.
  if (is_expected || (is_loading && read.size() >= LinkEstimate::kMinRequestBytes / 2)) return;

  Speculate(read, /*is_miss=*/blocks_->BlockAt(read.begin) == nullptr);

  // The reader's own bytes, from the first that is missing.
  while (!read.empty()) {
    const std::shared_ptr<CachedBlock> block = blocks_->BlockAt(read.begin);
    if (block == nullptr) break;
    read.begin = block->span.end;
  }
  if (read.empty()) return;
  if (read.size() > 2 * LinkEstimate::kMinRequestBytes) {
    cache_.Retain(*blocks_, read, {.is_needed = true});
  } else {
    cache_.Retain(*blocks_, {read.begin, std::max(read.end, read.begin + kMinDemandBytes)},
                  {.request_bytes = 2 * LinkEstimate::kMinRequestBytes,
                   .max_in_flight = 0,
                   .is_header = true,
                   .is_needed = true});
  }
}

void SlowFile::Speculate(Interval read, bool is_miss) {
  const AccessPattern::Prediction prediction = pattern_.Observe(read, is_miss);

  // Each header of a chain tells where the next is. So the walk is fastest if the file passes by.
  if (prediction.is_walk && budget_ != nullptr) {
    KeepUpTo(blocks_->size, RequestBytesToKeep(std::min(blocks_->size, budget_->load())));
    budget_ = nullptr;
  }

  // The kept blocks have their own bound, and would only push others out.
  Interval run = prediction.run;
  if (!kept_.empty()) run.begin = std::max(run.begin, kept_.rbegin()->first);
  if (!run.empty()) cache_.Retain(*blocks_, run, {});

  constexpr std::uint64_t kMargin = AccessPattern::kHeaderMargin;
  for (const Interval& header : prediction.headers) {
    if (!blocks_->BlockAt(header.begin + kMargin) || !blocks_->BlockAt(header.end - kMargin - 1))
      cache_.Retain(*blocks_, header, {.is_header = true});
  }
}

// Few bytes get small requests, so that there are still many at once.
std::size_t SlowFile::RequestBytesToKeep(std::uint64_t bytes) const {
  return std::clamp<std::uint64_t>(std::bit_floor(bytes / LinkEstimate::kMinDepth),
                                   LinkEstimate::kMinRequestBytes,
                                   blocks_->link->estimate.request_bytes());
}

// Extends what is kept from the start of the file, as far as the budget goes.
void SlowFile::KeepUpTo(std::uint64_t end, std::size_t request_bytes) {
  const std::uint64_t bytes = std::min(budget_->load(), end - std::min(end, kept_bytes_));
  *budget_ -= bytes;

  // The first header should not wait for a whole block.
  BlockCache::Pins pins;
  const absl::Cleanup unpin = [&] { cache_.Unpin(pins); };
  cache_.Pin(*blocks_, {std::max(kept_bytes_, 2 * kMinDemandBytes), kept_bytes_ + bytes},
             {.request_bytes = request_bytes, .is_early = true}, pins);
  for (const std::shared_ptr<CachedBlock>& block : pins) {
    if (kept_.emplace(block->span.end, block).second) ++block->pins;
  }
  kept_bytes_ += bytes;
}

std::uint64_t SlowFile::HandOver(std::span<const std::shared_ptr<CachedBlock>> pins) {
  std::uint64_t bytes = 0;
  for (const std::shared_ptr<CachedBlock>& block : pins) {
    const auto kept = kept_.find(block->span.end);
    if (kept == kept_.end() || kept->second != block) continue;
    kept_.erase(kept);
    --block->pins;  // Not the last, since the caller has one.
    bytes += block->span.size();
  }
  return bytes;
}

void SlowFile::ReleaseKept() {
  for (const auto& [end, block] : kept_) cache_.Unpin(*block);
  kept_.clear();
}

void SlowFile::AddWindow(ReadWindow& window) {
  windows_.push_back(&window);
  if (!window.options().is_for_headers) budget_ = nullptr;
}

void SlowFile::RemoveWindow(BlockCache::Lock& lock, ReadWindow& window) {
  std::erase(windows_, &window);
  if (window.options().is_for_headers) return;

  // After a load of much of the model, the rest is not wanted.
  if (window.total_bytes() >= kept_bytes_ / 4) ReleaseKept();
  const auto is_of_a_load = [](const ReadWindow* each) { return !each->options().is_for_headers; };
  if (!awaits_reads_ || std::ranges::any_of(windows_, is_of_a_load)) return;
  cache_.DropUnfinished(*blocks_);
  cache_.AwaitBackgroundReads(lock, *blocks_);
}

absl::Status SlowFile::CheckUnchanged() {
  if (!is_only_read_) return blocks_->source->CheckUnchanged();

  const std::vector<std::shared_ptr<SlowFile>> others = FilesToCheckWith();
  const auto check = [&](std::size_t task, std::size_t /*worker*/) {
    if (task == 0) return CheckBlocksUpTo(blocks_->newest_served);
    SlowFile& other = *others[task - 1];
    other.CheckBlocksUpTo(other.blocks_->clock).IgnoreError();  // Its own lookup will report that.
    return absl::OkStatus();
  };
  return others.empty() ? check(0, 0) : ParallelFor(1 + others.size(), 1 + others.size(), check);
}

// A check that passed covers every block that had arrived by then. So a reader that is served from
// such blocks needs no round trip for each tensor.
bool SlowFile::IsCoveredByCheck(std::uint64_t clock) const {
  constexpr std::chrono::seconds kMaxCheckAge{5};
  return check_ && check_->clock >= clock &&
         std::chrono::steady_clock::now() - check_->time < kMaxCheckAge;
}

// If this file needs a request, the files of the next lookups can share its round trip.
std::vector<std::shared_ptr<SlowFile>> SlowFile::FilesToCheckWith() const {
  std::vector<std::shared_ptr<SlowFile>> others;
  const BlockCache::Lock lock = cache_.Acquire();
  const auto is_for_lookups = [](const ReadWindow* each) { return each->options().is_for_lookups; };
  const auto window = std::ranges::find_if(windows_, is_for_lookups);
  if (window == windows_.end() || IsCoveredByCheck(blocks_->newest_served)) return others;

  constexpr std::size_t kMaxOthers = kMaxWaitingThreads - 1;
  others.reserve(kMaxOthers);
  for (const std::shared_ptr<SlowFile>& file : (*window)->FilesAfter(*this, kMaxOthers)) {
    const CachedFile& blocks = *file->blocks_;
    if (file->is_only_read_ && !file->IsCoveredByCheck(blocks.clock) &&
        !blocks.HasUnfinishedBlock())
      others.push_back(file);
  }
  return others;
}

// `clock` is one of the file's counters, which is read under the lock.
absl::Status SlowFile::CheckBlocksUpTo(const std::uint64_t& clock) {
  const std::lock_guard one_at_a_time(check_mutex_);
  BlockCache::Lock lock = cache_.Acquire();
  if (IsCoveredByCheck(clock)) return absl::OkStatus();
  const Check check{blocks_->clock, std::chrono::steady_clock::now()};
  check_.reset();
  lock.unlock();

  LC_RETURN_IF_ERROR(blocks_->source->CheckUnchanged());
  lock.lock();
  check_ = check;
  return absl::OkStatus();
}

}  // namespace loadcombine
