// Reads around the page cache, at any offset and into any memory.
#pragma once

#include <span>
#include <unordered_map>

#include "core/platform/file_descriptor.h"
#include "core/platform/read_queue.h"
#include "loadcombine/serialize/byte_source.h"

namespace loadcombine {

// What O_DIRECT wants of offsets, lengths and addresses. A disk with larger blocks refuses the
// reads, and so gets ordinary ones.
inline constexpr std::size_t kDiskBlockBytes = 4096;

// A source's file, opened a second time with O_DIRECT.
struct DirectFile {
  // Nothing if the source is no file, or its file system refuses.
  static std::optional<DirectFile> Open(const ByteSource& source);

  FileDescriptor file;
  std::uint64_t start;
};

using DirectFiles = std::unordered_map<const ByteSource*, DirectFile>;

struct DirectRead {
  const DirectFile* file;
  std::uint64_t offset;  // In the source.
  std::span<std::byte> out;
  // If not, `out` holds nothing of use. An ordinary read then does the work or finds the reason.
  bool is_done = false;
};

// The disk writes to the whole blocks of memory inside `out`, and to a little scratch memory for
// the two ends. If `out` starts as far into a block as the file's bytes do, all but the ends land
// where they belong. Otherwise they are then shifted in place. For one thread.
class DirectReader {
 public:
  explicit DirectReader(bool use_io_uring = true) : queue_(use_io_uring) {}

  void Read(std::span<DirectRead> reads);

  std::uint64_t bytes_read() const { return bytes_read_; }

 private:
  void ReadAtOnce(std::span<DirectRead> reads);

  ReadQueue queue_;
  std::vector<std::byte> scratch_;
  std::uint64_t bytes_read_ = 0;
};

}  // namespace loadcombine
