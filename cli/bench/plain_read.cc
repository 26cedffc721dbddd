#include "cli/bench/plain_read.h"

#include <algorithm>

#include "core/parallel.h"
#include "core/platform/file_descriptor.h"
#include "core/platform/paths.h"
#include "core/platform/read_queue.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine::cli {
namespace {

constexpr std::size_t kSmallestPage = 4096;

using Way = PlainReader::Way;

// The one file that a thread has open. A model can have more than a process may open at once.
class CurrentFile {
 public:
  // `out` is aligned, and may pass the end of the file, which has `size` bytes.
  absl::Status Read(const std::filesystem::path& path, std::size_t size, Way way,
                    std::size_t offset, std::span<std::byte> out) {
    if (path_ != &path) LC_RETURN_IF_ERROR(Open(path, size, way));
    const std::size_t needed = std::min(out.size(), size - offset);
    if (way == Way::kDirect) {
      QueuedRead read{file_.get(), offset, {out}};
      ReadQueue(/*use_io_uring=*/false).Run({&read, 1});
      return read.got < needed ? Unsupported("direct reads are refused") : absl::OkStatus();
    }

    if (view_) {
      for (std::size_t at = offset - offset % kHugePageBytes; at < offset + needed;
           at += kHugePageBytes)
        ReadHugePageIntoCache(view_->data() + at);
    }
    LC_ASSIGN_OR_RETURN(const std::size_t got, file_.Read(offset, out.first(needed)));
    return got < needed ? Truncated("the file was cut while it was being read") : absl::OkStatus();
  }

 private:
  absl::Status Open(const std::filesystem::path& path, std::size_t size, Way way) {
    LC_ASSIGN_OR_RETURN(file_, FileDescriptor::OpenToRead(path));
    path_ = &path;
    view_.reset();
    if (way == Way::kDirect) file_ = FileDescriptor::OpenDirect(file_.get());
    if (way == Way::kIntoCache && size >= kHugePageBytes && !IsOnNetworkMount(file_.get()))
      view_ = MapForPrefetch(file_.get(), size + -size % kHugePageBytes);
    return absl::OkStatus();
  }

  const std::filesystem::path* path_ = nullptr;
  FileDescriptor file_;
  std::optional<Buffer> view_;
};

}  // namespace

void TouchEveryPage(const std::byte* data, std::size_t bytes) {
  const auto* pages = static_cast<const volatile std::byte*>(data);
  for (std::size_t at = 0; at < bytes; at += kSmallestPage) {
    [[maybe_unused]] const std::byte first = pages[at];
  }
}

absl::StatusOr<PlainReader> PlainReader::For(std::vector<std::filesystem::path> paths) {
  PlainReader reader;
  for (const std::filesystem::path& path : paths) {
    const absl::StatusOr<FileInfo> info = InfoOfPath(path, "cannot open");
    if (!info.ok()) return Annotate(Printable(StringOf(path)), info.status());
    reader.sizes_.push_back(info->size);
    reader.starts_.push_back(reader.output_bytes() + info->size + -info->size % kSmallestPage);
  }
  reader.paths_ = std::move(paths);
  return reader;
}

absl::Status PlainReader::ReadInto(std::byte* out, const Options& options) const {
  const std::size_t chunks = (output_bytes() + options.chunk_bytes - 1) / options.chunk_bytes;
  std::vector<CurrentFile> files(options.threads);
  return ParallelFor(chunks, options.threads, [&](std::size_t chunk, std::size_t thread) {
    std::size_t at = chunk * options.chunk_bytes;
    const std::size_t end = std::min(at + options.chunk_bytes, output_bytes());
    if (options.prepare) LC_RETURN_IF_ERROR(options.prepare(at, end - at));

    while (at < end) {
      const std::size_t file = std::ranges::upper_bound(starts_, at) - starts_.begin() - 1;
      const std::size_t offset = at - starts_[file];
      const std::size_t bytes = std::min(end, starts_[file + 1]) - at;
      const absl::Status status =
          files[thread].Read(paths_[file], sizes_[file], options.way, offset, {out + at, bytes});
      if (!status.ok()) return Annotate(Printable(StringOf(paths_[file])), status);
      at += bytes;
    }
    return absl::OkStatus();
  });
}

}  // namespace loadcombine::cli
