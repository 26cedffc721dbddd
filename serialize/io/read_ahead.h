// Read-ahead for slow sources: those that are remote, and files on network mounts.
//
// Such a source is wrapped when it is opened, and is then read like any other. Whoever knows what
// will be read says so with a ReadAhead. For all other reads the wrapper guesses.
//
//   read_ahead.h       the wrapper, and the list of ranges that callers make
//   read_window.h      fetches such a list, a bounded part at a time
//   access_pattern.h   the guesses
//   slow_file.h        chooses between the two for each read
//   block_cache.h      the blocks, and the threads that fetch them
//   link_estimate.h    the size and the number of requests
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "loadcombine/serialize/byte_source.h"
#include "serialize/io/interval.h"

namespace loadcombine {

class ReadWindow;
class SlowFile;

struct SlowRange {
  SlowFile* file;
  Interval span;
};

// What is left of OpenOptions::prefetch_bytes. A model's files share it.
using PrefetchBudget = std::shared_ptr<std::atomic<std::uint64_t>>;

// Whether it is remote and has no read-ahead. It may be null.
inline bool LacksReadAhead(const std::shared_ptr<ByteSource>& source) {
  return source != nullptr && source->is_remote() && !source->reads_ahead();
}

// `source`, with read-ahead if it lacks it. `budget` goes to a source that has read-ahead of its
// own, and not only from an upstream.
std::shared_ptr<ByteSource> WithReadAheadIfRemote(const std::shared_ptr<ByteSource>& source,
                                                  const PrefetchBudget& budget = nullptr);

// Undoes that, for a source that is handed back to the caller, who may compare it with their own or
// cast it. The result still owns the read-ahead, so wrapping it again loses nothing that was
// fetched.
std::shared_ptr<ByteSource> AsCallerGaveIt(const std::shared_ptr<ByteSource>& source);

// The same for a model's parts, or for records.
template <typename Users>
void RestoreSources(Users& users) {
  for (auto& user : users) {
    if (user.source != nullptr && user.source->is_remote())
      user.source = AsCallerGaveIt(user.source);
  }
}

// SlowFile::StartEarly, for a source that has been given a budget.
std::uint64_t StartEarly(const ByteSource& source, std::uint64_t bytes);

struct ReadAheadOptions {
  static constexpr std::uint64_t kMinWindowBytes = 4 << 20;
  static constexpr std::uint64_t kMaxWindowBytes = 256 << 20;

  std::uint64_t window_bytes = kMaxWindowBytes;  // The most that is fetched and not yet read.
  std::size_t threads = 0;                       // As in LoadOptions.
  bool is_for_headers = false;                   // They stay cached, and the payloads come later.
  bool is_for_lookups = false;  // Its files share the round trip of a check for changes.
  bool is_needed = false;       // All will be read, so a failure is an error.
};

// The ranges that are about to be read, in order. It is only a hint: ranges may be left unread, and
// others may be read. Destroying it ends the fetching, and waits only as WithReadAhead says.
//
// For one thread at a time, while any threads do the reading. In a forked child it does nothing.
class ReadAhead {
 public:
  explicit ReadAhead(const ReadAheadOptions& options = {});
  ReadAhead(const ReadAhead&) = delete;
  ReadAhead& operator=(const ReadAhead&) = delete;
  ~ReadAhead();

  // Does nothing for a source without read-ahead, or a mount's file that is in the page cache.
  void Add(const ByteSource& source, std::uint64_t offset, std::uint64_t bytes) {
    if (bytes > 0 && source.reads_ahead()) source.WillRead(offset, bytes, *this);
  }

  // As Add, unless the caller had better read the range in one request, straight to its place: then
  // true. That is so if it is one range of a file, and none of it is on its way.
  bool AddUnlessReadInPlace(const ByteSource& source, std::uint64_t offset, std::uint64_t bytes);

  // Starts to fetch. Nothing more may be added.
  void Start();

  std::uint64_t window_bytes() const { return options_.window_bytes; }

  // Whether nothing that was added needs a request.
  bool empty() const { return files_.empty(); }

  // For ByteSource::WillRead, in a source whose first read needs more than the later ones.
  bool IsFirstRangeOf(const ByteSource& source) { return seen_.insert(&source).second; }

  // For the wrapper.
  void AddOfFile(const std::shared_ptr<SlowFile>& file, Interval span);

 private:
  ReadAheadOptions options_;
  std::vector<std::shared_ptr<SlowFile>> files_;
  std::unordered_map<const SlowFile*, bool> is_cold_;
  std::vector<SlowRange> ranges_;
  std::unordered_set<const ByteSource*> seen_;
  std::unique_ptr<ReadWindow> window_;
};

// The size of request that suits the link of a source with read-ahead.
std::size_t RequestBytesFor(const ByteSource& source);

// For work that waits for a slow source once for each of many things, such as opening files.
inline constexpr std::size_t kMaxWaitingThreads = 64;

}  // namespace loadcombine
