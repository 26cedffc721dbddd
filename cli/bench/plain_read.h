// The machine's limit: whole files into memory, with no format in the way. bench/limits.cc times
// the same code.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <vector>

namespace loadcombine::cli {

// Reads a byte of every page. A load is complete only once they are all faulted in.
void TouchEveryPage(const std::byte* data, std::size_t bytes);

// Files laid end to end, each from a multiple of 4 KiB, and read in equal chunks.
class PlainReader {
 public:
  enum class Way : std::uint8_t {
    kCached,     // Ordinary reads.
    kIntoCache,  // The same, after prefetching each chunk. This is faster for a cold file.
    kDirect,     // Around the cache. Unimplemented where the file system refuses.
  };

  struct Options {
    std::size_t threads = 1;
    Way way = Way::kCached;
    std::size_t chunk_bytes = std::size_t{2} << 20;
    // Faults in each chunk of the output, before it is read.
    std::function<absl::Status(std::size_t offset, std::size_t bytes)> prepare;
  };

  static absl::StatusOr<PlainReader> For(std::vector<std::filesystem::path> paths);

  std::size_t output_bytes() const { return starts_.back(); }

  // `out` starts on a page, and has output_bytes().
  absl::Status ReadInto(std::byte* out, const Options& options) const;

 private:
  std::vector<std::filesystem::path> paths_;
  std::vector<std::size_t> sizes_;
  std::vector<std::size_t> starts_ = {0};  // In the output. The last is its end.
};

}  // namespace loadcombine::cli
