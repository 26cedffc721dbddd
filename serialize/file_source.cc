#include "serialize/file_source.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <tuple>

#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/file_descriptor.h"
#include "serialize/sequential_source.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;
using FileInfo = struct stat;

// Not ctime, which also moves when a file is replaced by rename and its bytes stay as they were.
auto VersionOf(const FileInfo& info) {
  return std::tuple(info.st_dev, info.st_ino, info.st_size, info.st_mtim.tv_sec,
                    info.st_mtim.tv_nsec);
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
    if (VersionOf(now) == VersionOf(info_)) return absl::OkStatus();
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
  if (error != 0) return Within(name, SystemError(error, "cannot open"));
  if (!S_ISREG(info.st_mode)) return std::make_shared<PipeSource>(std::move(name), std::move(file));
  const off_t start = std::max<off_t>(0, lseek(file.get(), 0, SEEK_CUR));
  return std::make_shared<FileSource>(std::move(name), keep_open ? path : fs::absolute(path),
                                      keep_open ? std::move(file) : FileDescriptor(), info, start);
}

}  // namespace

absl::StatusOr<std::shared_ptr<ByteSource>> OpenFile(const fs::path& path) {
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
