#include "serialize/io/file_source.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <climits>
#include <ctime>
#include <thread>
#include <tuple>

#include "core/platform/file_descriptor.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/sequential_source.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;
using FileInfo = struct stat;

std::chrono::nanoseconds TimeOf(const timespec& time) {
  constexpr std::time_t kFarOff = std::time_t{1} << 32;  // Keeps any stamp from overflowing.
  return std::chrono::seconds(time.tv_sec % kFarOff) + std::chrono::nanoseconds(time.tv_nsec);
}

auto VersionOf(const FileInfo& info) {
  return std::tuple(info.st_dev, info.st_ino, info.st_size, TimeOf(info.st_mtim));
}

// A writer can put the modification time back, but not ctime. That also moves when a file is
// replaced, renamed, linked or given other permissions, and then its bytes are as they were.
bool IsRewrittenUnderItsOldTime(const FileInfo& before, const FileInfo& now, const fs::path& path) {
  const auto attributes = [](const FileInfo& info) {
    return std::tuple(info.st_ino, info.st_nlink, info.st_mode, info.st_uid, info.st_gid);
  };
  FileInfo named{};
  return TimeOf(now.st_ctim) != TimeOf(before.st_ctim) && stat(path.c_str(), &named) == 0 &&
         attributes(named) == attributes(before);
}

// Before Linux 6.13, writes within one tick of the kernel's clock get the same stamp. So a file
// that was written in this tick is read only in the next, when another write will show.
void AwaitNextStamp(const FileInfo& info) {
  timespec now{};
  while (clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0 && TimeOf(now) == TimeOf(info.st_ctim)) {
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

// Read uses pread, never a mapping: a file cut during the load or a failing network mount must
// give an error, not SIGBUS.
class FileSource final : public ByteSource {
 public:
  // With an invalid `file`, each call opens `path` anew.
  FileSource(std::string name, fs::path path, FileDescriptor file, const FileInfo& info,
             std::uint64_t start)
      : ByteSource(std::move(name)),
        path_(std::move(path)),
        file_(std::move(file)),
        info_(info),
        start_(std::min<std::uint64_t>(start, info.st_size)) {}

  std::optional<std::uint64_t> size() const override { return info_.st_size - start_; }

  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) override {
    if (file_.valid()) return file_.Read(start_ + offset, out);
    const FileDescriptor file = FileDescriptor::Open(path_, O_RDONLY);
    if (!file.valid()) return SystemError(errno, "cannot open");
    return file.Read(start_ + offset, out);
  }

  std::optional<Buffer> Map() const override {
    const FileDescriptor reopened =
        file_.valid() ? FileDescriptor() : FileDescriptor::Open(path_, O_RDONLY);
    const auto size = static_cast<std::size_t>(info_.st_size);
    // Few of the pages are ever written to, so no swap is set aside for them.
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
                        (file_.valid() ? file_ : reopened).get(), 0);
    if (memory == MAP_FAILED) return std::nullopt;
    const Buffer mapping(memory, size, [size](void* data) { munmap(data, size); });
    return mapping.Share(mapping.data() + start_, size - start_);
  }

  std::optional<FileRegion> file_region() const override {
    return file_.valid() ? std::optional(FileRegion{file_.get(), start_}) : std::nullopt;
  }

  absl::Status CheckUnchanged() const override {
    FileInfo now{};
    if ((file_.valid() ? fstat(file_.get(), &now) : stat(path_.c_str(), &now)) != 0) {
      return SystemError(errno, "cannot check the file");
    }
    if (VersionOf(now) == VersionOf(info_) && !IsRewrittenUnderItsOldTime(info_, now, path_)) {
      return absl::OkStatus();
    }
    return Unavailable("the file changed while it was being read; try again once it is written");
  }

 private:
  fs::path path_;
  FileDescriptor file_;
  FileInfo info_;
  std::uint64_t start_;
};

class PipeSource final : public SequentialSource {
 public:
  PipeSource(std::string name, FileDescriptor file)
      : SequentialSource(std::move(name)), file_(std::move(file)) {}

 private:
  absl::StatusOr<std::size_t> ReadNext(std::span<std::byte> out) override {
    return file_.Read(std::nullopt, out);
  }

  FileDescriptor file_;
};

// `file` comes straight from the call that opened it, with errno intact.
absl::StatusOr<std::shared_ptr<ByteSource>> FromDescriptor(FileDescriptor file,
                                                           const fs::path& path, bool keep_open) {
  FileInfo info{};
  int error = !file.valid() || fstat(file.get(), &info) != 0 ? errno : 0;
  if (error == 0 && S_ISDIR(info.st_mode)) error = EISDIR;
  std::string name = Printable(path.native());
  if (error != 0) return Annotate(name, SystemError(error, "cannot open"));
  // Some of FUSE's regular files cannot seek either.
  const off_t start = S_ISREG(info.st_mode) ? lseek(file.get(), 0, SEEK_CUR) : -1;
  if (start < 0) return std::make_shared<PipeSource>(std::move(name), std::move(file));
  AwaitNextStamp(info);
  return std::make_shared<FileSource>(std::move(name), keep_open ? path : fs::absolute(path),
                                      keep_open ? std::move(file) : FileDescriptor(), info, start);
}

}  // namespace

absl::StatusOr<std::shared_ptr<ByteSource>> OpenFile(const fs::path& path) {
  if (const std::string& text = path.native(); text.size() > PATH_MAX) {
    return Unavailable("cannot open a path of ", text.size(),
                       " bytes, which is too long; it may be the file's contents, given in place "
                       "of its name");
  }
  return FromDescriptor(FileDescriptor::Open(path, O_RDONLY), path, /*keep_open=*/true);
}

absl::StatusOr<std::shared_ptr<ByteSource>> OpenFileBriefly(const fs::path& path) {
  return FromDescriptor(FileDescriptor::Open(path, O_RDONLY), path, /*keep_open=*/false);
}

absl::StatusOr<std::shared_ptr<ByteSource>> OpenDescriptor(int descriptor,
                                                           const std::string& name) {
  const fs::path path = name;
  return FromDescriptor(FileDescriptor(fcntl(descriptor, F_DUPFD_CLOEXEC, 0)), path,
                        /*keep_open=*/true);
}

}  // namespace loadcombine
