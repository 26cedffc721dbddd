#include "serialize/io/read_window.h"

#include <algorithm>
#include <bit>
#include <unordered_map>
#include <utility>

#include "serialize/io/slow_file.h"

namespace loadcombine {
namespace {

constexpr std::uint64_t kGroupsInWindow = 16;

// What a range with a request of its own counts for at least. That bounds the number of blocks.
constexpr std::uint64_t kMinRangeCost = 8 << 10;

bool IsBeforeInFiles(const ReadWindow::Range& a, const ReadWindow::Range& b) {
  return a.file != b.file ? std::less()(a.file, b.file) : a.span.begin < b.span.begin;
}

// Whether one request should cover both, given that `b` does not begin before `a`.
bool SharesRequest(const ReadWindow::Range& a, const ReadWindow::Range& b) {
  return a.file == b.file && b.span.begin >= a.span.begin &&
         b.span.begin <= a.span.end + kMaxRequestGap;
}

}  // namespace

std::uint64_t ReadWindow::Group::BytesIn(const SlowFile& file, Interval read) const {
  auto request = std::ranges::partition_point(requests, [&](const Range& each) {
    return each.file != &file ? std::less<const SlowFile*>()(each.file, &file)
                              : each.span.end <= read.begin;
  });
  std::uint64_t count = 0;
  for (; request != requests.end() && request->file == &file && request->span.begin < read.end;
       ++request) {
    count += request->span.ClippedTo(read).size();
  }
  return count;
}

ReadWindow::ReadWindow(std::vector<std::shared_ptr<SlowFile>> files, std::vector<Range> ranges,
                       const ReadAheadOptions& options)
    : files_(std::move(files)), ranges_(std::move(ranges)), options_(options) {
  for (const Range& range : ranges_) total_bytes_ += range.span.size();
  const BlockCache::Lock lock = cache_.Acquire();
  cache_.AddWindow();
}

std::unique_ptr<ReadWindow> ReadWindow::Open(std::vector<std::shared_ptr<SlowFile>> files,
                                             std::vector<Range> ranges,
                                             const ReadAheadOptions& options) {
  std::unique_ptr<ReadWindow> window(new ReadWindow(std::move(files), std::move(ranges), options));
  const BlockCache::Lock lock = window->cache_.Acquire();
  for (const std::shared_ptr<SlowFile>& file : window->files_) file->AddWindow(*window);
  window->Fill();
  return window;
}

ReadWindow::~ReadWindow() {
  BlockCache::Lock lock = cache_.Acquire();
  for (Group& group : groups_) cache_.Unpin(group.pins);
  groups_.clear();
  next_range_ = ranges_.size();
  cache_.RemoveWindow();
  for (const std::shared_ptr<SlowFile>& file : files_) file->RemoveWindow(lock, *this);
}

bool ReadWindow::NoteRead(const SlowFile& file, Interval read) {
  // Tied tensors are in the list twice, and a read counts for the first place that lacks it.
  bool is_expected = false;
  std::uint64_t uncounted = read.size();
  std::size_t first_read = newest_read_;
  for (Group& group : groups_) {
    const std::uint64_t bytes = group.BytesIn(file, read);
    is_expected |= bytes > 0;
    if (bytes == 0 || (group.unread == 0 && group.number < newest_read_)) continue;
    group.unread -= std::min(group.unread, bytes);
    if (uncounted == read.size()) first_read = group.number;
    newest_read_ = std::max(newest_read_, group.number);
    uncounted -= std::min(uncounted, bytes);
    if (uncounted == 0) break;
  }
  if (!is_expected) return false;

  DropGroupsBefore(first_read);
  Fill();
  return true;
}

std::span<const std::shared_ptr<SlowFile>> ReadWindow::FilesAfter(const SlowFile& file,
                                                                  std::size_t count) const {
  const auto own = std::ranges::find(files_, &file, &std::shared_ptr<SlowFile>::get);
  const std::span later(own == files_.end() ? own : own + 1, files_.end());
  return later.first(std::min(count, later.size()));
}

// The one just before stays, since a read can reach back to the start of a checksum block.
void ReadWindow::DropGroupsBefore(std::size_t number) {
  const auto is_passed = [&](const Group& group) { return group.number + 1 < number; };
  std::uint64_t waiting_bytes = 0;
  for (const Group& group : groups_) {
    if (is_passed(group) && group.unread > 0) waiting_bytes += group.bytes;
  }

  for (auto group = groups_.begin(); group != groups_.end() && is_passed(*group);) {
    if (group->unread > 0 && waiting_bytes <= options_.window_bytes / 2) {
      ++group;
      continue;
    }
    if (group->unread > 0) waiting_bytes -= group->bytes;
    pinned_bytes_ -= group->bytes;
    cache_.Unpin(group->pins);
    group = groups_.erase(group);
  }
}

void ReadWindow::Fill() {
  const std::uint64_t group_bytes = options_.window_bytes / kGroupsInWindow;
  while (next_range_ < ranges_.size() && pinned_bytes_ + group_bytes <= options_.window_bytes) {
    Group& group = groups_.emplace_back();
    group.number = next_group_++;
    std::vector<Range> ranges = CutRanges(group);

    std::ranges::sort(ranges, IsBeforeInFiles);
    for (const Range& range : ranges) {
      if (group.requests.empty() || !SharesRequest(group.requests.back(), range)) {
        group.requests.push_back(range);
      } else {
        Interval& span = group.requests.back().span;
        span.end = std::max(span.end, range.span.end);
      }
    }

    for (const auto& [file, span] : group.requests) {
      const std::uint64_t cost = std::max(span.size(), kMinRangeCost);
      group.bytes += cost;
      pinned_bytes_ += cost;
      const FetchPolicy policy = PolicyFor(*file);
      const std::size_t known = group.pins.size();
      cache_.Pin(file->blocks(), span, policy, group.pins);
      if (options_.is_for_headers) {
        cache_.Retain(file->blocks(), span, policy);  // They may be walked again.
      } else {
        // A load's window is for new requests. What opening has kept had its own bound.
        const std::uint64_t kept = file->HandOver(std::span(group.pins).subspan(known));
        const std::uint64_t credit = options_.is_needed ? std::min(kept, cost - kMinRangeCost) : 0;
        group.bytes -= credit;
        pinned_bytes_ -= credit;
      }
    }
  }
}

// Takes the group's share off the front of the list.
std::vector<ReadWindow::Range> ReadWindow::CutRanges(Group& group) {
  std::vector<Range> cut;
  std::uint64_t room = options_.window_bytes / kGroupsInWindow;
  std::unordered_map<const SlowFile*, std::size_t> last_of_file;
  while (next_range_ < ranges_.size() && room > 0) {
    Range& next = ranges_[next_range_];
    const auto [last, is_new] = last_of_file.try_emplace(next.file, cut.size());
    const bool is_joined = !is_new && SharesRequest(cut[last->second], next);
    const std::uint64_t gap =
        is_joined ? next.span.begin - std::min(next.span.begin, cut[last->second].span.end) : 0;
    last->second = cut.size();

    const std::uint64_t bytes = std::min(next.span.size(), room - std::min(room, gap));
    cut.push_back({next.file, {next.span.begin, next.span.begin + bytes}});
    group.unread += bytes;
    room -= std::min(room, is_joined ? gap + bytes : std::max(bytes, kMinRangeCost));
    next.span.begin += bytes;
    if (next.span.empty()) ++next_range_;
  }
  return cut;
}

// A short list or a small window gets smaller requests, so that there are still many at once.
FetchPolicy ReadWindow::PolicyFor(const SlowFile& file) const {
  constexpr std::uint64_t kMinRequests = 32;
  const std::uint64_t for_list =
      std::max<std::uint64_t>(total_bytes_ / kMinRequests, LinkEstimate::kMinRequestBytes);
  const auto bytes = std::min<std::uint64_t>({file.blocks().link->estimate.request_bytes(),
                                              for_list, options_.window_bytes / kMinRequests});
  return {
      .request_bytes = static_cast<std::size_t>(std::bit_floor(bytes)),
      .max_in_flight = options_.threads > 0 ? options_.threads - 1 : LinkEstimate::kMaxSmallDepth,
      .is_header = options_.is_for_headers,
      .is_needed = options_.is_needed};
}

}  // namespace loadcombine
