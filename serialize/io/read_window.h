// A window that slides over a list of ranges as they are read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "serialize/io/block_cache.h"
#include "serialize/io/read_ahead.h"

namespace loadcombine {

// The list is cut into groups of a sixteenth of the window. A group's ranges are sorted and
// coalesced into requests, and its blocks stay pinned until it has been read. Groups end in any
// order, so a request that is being retried holds back only its own.
//
//   list      |-------|-------|-------|-------|-------|-------|- - - - - - - - - -
//              dropped  passed  dropped newest  pinned  pinned  not yet cut
//
// Ranges that are never read cannot clog it: the groups that the readers have passed may take half
// of the window, and then the oldest is dropped.
class ReadWindow {
 public:
  using Range = SlowRange;

  // `files` include those of `ranges`, and are all of this process. It starts to fetch.
  static std::unique_ptr<ReadWindow> Open(std::vector<std::shared_ptr<SlowFile>> files,
                                          std::vector<Range> ranges,
                                          const ReadAheadOptions& options);
  ReadWindow(const ReadWindow&) = delete;
  ReadWindow& operator=(const ReadWindow&) = delete;
  ~ReadWindow();

  // Needs the cache's lock. False if the read is in no group.
  bool NoteRead(const SlowFile& file, Interval read);

  // Up to `count` of the files that are first read after `file`, in that order.
  std::span<const std::shared_ptr<SlowFile>> FilesAfter(const SlowFile& file,
                                                        std::size_t count) const;

  const ReadAheadOptions& options() const { return options_; }
  std::uint64_t total_bytes() const { return total_bytes_; }
  bool is_of_this_process() const { return &cache_ == &BlockCache::OfThisProcess(); }

 private:
  struct Group {
    std::uint64_t BytesIn(const SlowFile& file, Interval read) const;

    std::size_t number = 0;
    std::vector<Range> requests;  // Disjoint, by file and offset.
    std::uint64_t bytes = 0;      // Of the requests.
    std::uint64_t unread = 0;     // Of the ranges.
    BlockCache::Pins pins;
  };

  ReadWindow(std::vector<std::shared_ptr<SlowFile>> files, std::vector<Range> ranges,
             const ReadAheadOptions& options);

  void DropGroupsBefore(std::size_t number);
  void Fill();
  std::vector<Range> CutRanges(Group& group);
  FetchPolicy PolicyFor(const SlowFile& file) const;

  BlockCache& cache_ = BlockCache::OfThisProcess();
  std::vector<std::shared_ptr<SlowFile>> files_;
  std::vector<Range> ranges_;
  ReadAheadOptions options_;
  std::uint64_t total_bytes_ = 0;

  std::size_t next_range_ = 0;  // The first that is not wholly in groups.
  std::size_t next_group_ = 0;
  std::size_t newest_read_ = 0;  // The number of the last group that a read has reached.
  std::deque<Group> groups_;
  std::uint64_t pinned_bytes_ = 0;
};

}  // namespace loadcombine
