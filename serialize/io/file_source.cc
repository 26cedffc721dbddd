// This machine's files and pipes as byte sources, and as a FileTree.
#include <algorithm>

#include "core/interruption.h"
#include "core/once.h"
#include "core/platform/file_descriptor.h"
#include "core/platform/paths.h"
#include "core/platform/platform.h"
#include "core/status.h"
#include "loadcombine/serialize/byte_source.h"
#include "loadcombine/serialize/file_tree.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/sequential_source.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

// A writer can restore the modification time, but not the change time. That one also moves when a
// file is replaced, renamed, linked or given other permissions, which leave its bytes as they were.
bool WasRewrittenWithSameMtime(const FileInfo& before, const FileInfo& now, const fs::path& path) {
  if (now.changed == before.changed) return false;
  const absl::StatusOr<FileInfo> named = InfoOfPath(path, "");
  return named.ok() && named->identity == before.identity && named->attributes == before.attributes;
}

// Read never uses a mapping: a file that is truncated during the load, or a failing network mount,
// must give an error and not SIGBUS.
class FileSource final : public ByteSource {
 public:
  // With an invalid `file`, each call opens `path` again.
  FileSource(std::string name, fs::path path, FileDescriptor file, const FileInfo& info,
             std::uint64_t start)
      : ByteSource(std::move(name)),
        path_(std::move(path)),
        file_(std::move(file)),
        info_(info),
        start_(std::min(start, info.size)) {}

  std::optional<std::uint64_t> size() const override { return info_.size - start_; }

  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) override {
    if (file_.valid()) return file_.Read(start_ + offset, out);
    LC_ASSIGN_OR_RETURN(const FileDescriptor file, FileDescriptor::OpenToRead(path_));
    return file.Read(start_ + offset, out);
  }

  std::optional<Buffer> Map() const override {
    if (file_.valid()) return file_.Map(info_.size - start_, start_);
    const auto file = FileDescriptor::OpenToRead(path_);
    return file.ok() ? file->Map(info_.size - start_, start_) : std::nullopt;
  }

  std::optional<FileRegion> file_region() const override {
    return file_.valid() ? std::optional(FileRegion{file_.get(), start_}) : std::nullopt;
  }

  absl::Status CheckUnchanged() const override {
    constexpr std::string_view kAction = "cannot check the file";
    LC_ASSIGN_OR_RETURN(const FileInfo now,
                        file_.valid() ? file_.Info(kAction) : InfoOfPath(path_, kAction));
    if (now.identity == info_.identity && now.size == info_.size &&
        now.modified == info_.modified && !WasRewrittenWithSameMtime(info_, now, path_)) {
      return absl::OkStatus();
    }
    const bool may_be_touched = now.identity == info_.identity && now.size == info_.size;
    return WithErrorKind(
        ErrorKind::kChanged,
        Unavailable("the file changed while it was being read",
                    may_be_touched ? ", or was touched, which cannot be told from a rewrite" : "",
                    "; open it again once it is written"));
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

// Without `keep_open`, a regular file holds no descriptor between reads. A model with a file for
// each variable can have more files than a process may keep open.
absl::StatusOr<std::shared_ptr<ByteSource>> SourceFromFile(absl::StatusOr<FileDescriptor> file,
                                                           const fs::path& path, bool keep_open) {
  std::string name = Printable(StringOf(path));
  if (!file.ok()) return Annotate(name, file.status());
  const absl::StatusOr<FileInfo> info = file->Info("cannot open");
  if (!info.ok()) return Annotate(name, info.status());
  if (info->kind == PathKind::kFolder) {
    return Annotate(name, SystemError(static_cast<int>(std::errc::is_a_directory), "cannot open"));
  }

  // Some of FUSE's regular files cannot seek either.
  const auto start = info->kind == PathKind::kFile ? file->Position() : std::nullopt;
  if (!start) return std::make_shared<PipeSource>(std::move(name), *std::move(file));

  AwaitNextFileTime(info->changed);  // Or CheckUnchanged could miss a write.
  const bool is_slow = IsOnNetworkMount(file->get());
  const std::shared_ptr<ByteSource> source =
      std::make_shared<FileSource>(std::move(name), keep_open ? path : AbsolutePath(path),
                                   keep_open ? *std::move(file) : FileDescriptor(), *info, *start);
  return is_slow ? WithReadAhead(source) : source;
}

class LocalTree final : public FileTree {
 public:
  absl::StatusOr<Kind> KindOf(const fs::path& path) const override {
    LC_RETURN_IF_ERROR(CheckInterruption());
    if (path == "-") return Kind::kOther;
    const absl::StatusOr<PathKind> kind = KindOfPath(path);
    if (!kind.ok()) return Annotate(Printable(StringOf(path)), kind.status());
    if (*kind == PathKind::kAbsent) return Kind::kAbsent;
    if (*kind == PathKind::kFolder) return Kind::kFolder;
    return *kind == PathKind::kFile ? Kind::kFile : Kind::kOther;
  }

  absl::StatusOr<std::vector<std::string>> List(const fs::path& folder) const override {
    return ListFolder(folder);
  }

  absl::StatusOr<std::shared_ptr<ByteSource>> Open(const fs::path& path) const override {
    return path == "-" ? OpenDescriptor(kStandardInputDescriptor, "<stdin>") : OpenFile(path);
  }

  absl::StatusOr<std::shared_ptr<ByteSource>> OpenBriefly(const fs::path& path) const override {
    return SourceFromFile(FileDescriptor::OpenToRead(path), path, /*keep_open=*/false);
  }

  bool is_local() const override { return true; }
  bool is_thread_safe() const override { return true; }
};

}  // namespace

absl::StatusOr<std::shared_ptr<ByteSource>> OpenFile(const fs::path& path) {
  constexpr std::size_t kMaxPathBytes = 4096;  // Linux's limit.
  if (const std::size_t bytes = StringOf(path).size(); bytes > kMaxPathBytes) {
    return Unavailable("cannot open a path of ", bytes,
                       " bytes, which is too long; it may be the file's contents, given in place "
                       "of its name");
  }
  return SourceFromFile(FileDescriptor::OpenToRead(path), path, /*keep_open=*/true);
}

absl::StatusOr<std::shared_ptr<ByteSource>> OpenDescriptor(int descriptor,
                                                           const std::string& name) {
  return SourceFromFile(FileDescriptor::DuplicateToRead(descriptor), name, /*keep_open=*/true);
}

const FileTree& LocalFiles() {
  return Once([] { return LocalTree(); });
}

}  // namespace loadcombine
