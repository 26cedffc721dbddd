#include "cli/bench/stored_model.h"

#include <algorithm>
#include <map>
#include <memory>
#include <set>

#include "core/platform/file_descriptor.h"
#include "core/platform/paths.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine::cli {
namespace {

namespace fs = std::filesystem;

bool IsRegularFile(const fs::path& path) {
  return KindOfPath(path).value_or(PathKind::kAbsent) == PathKind::kFile;
}

absl::Status CheckNotAPipe(const fs::path& path) {
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, LocalFiles().KindOf(path));
  if (kind != FileTree::Kind::kOther) return absl::OkStatus();
  return InvalidArgument(Printable(StringOf(path)),
                         ": bench loads a model many times, so it needs a file and not a pipe");
}

// The local files, with a record of which were opened.
class RecordingTree final : public FileTree {
 public:
  using Opened = absl::StatusOr<std::shared_ptr<ByteSource>>;

  absl::StatusOr<Kind> KindOf(const fs::path& path) const override {
    return LocalFiles().KindOf(path);
  }
  absl::StatusOr<std::vector<std::string>> List(const fs::path& folder) const override {
    return LocalFiles().List(folder);
  }
  Opened Open(const fs::path& path) const override { return Record(&FileTree::Open, path); }
  Opened OpenBriefly(const fs::path& path) const override {
    return Record(&FileTree::OpenBriefly, path);
  }
  bool is_local() const override { return true; }

  // A model keeps the sources of its records, and not those of files that were only examined.
  std::set<fs::path> StillInUse() const {
    std::set<fs::path> paths;
    for (const auto& [path, source] : opened_) {
      if (!source.expired()) paths.insert(path);
    }
    return paths;
  }

 private:
  Opened Record(decltype(&FileTree::Open) open, const fs::path& path) const {
    LC_RETURN_IF_ERROR(CheckNotAPipe(path));
    Opened source = (LocalFiles().*open)(path);
    if (source.ok()) opened_.emplace(path, *source);
    return source;
  }

  mutable std::multimap<fs::path, std::weak_ptr<ByteSource>> opened_;
};

// For an archive that was unpacked into memory. A member's name starts with that of its archive.
std::set<fs::path> FilesByName(const Model& model, const fs::path& named) {
  std::set<fs::path> paths;
  const auto add = [&paths](fs::path path) {
    while (path.has_relative_path() && !IsRegularFile(path)) path = path.parent_path();
    if (path.has_relative_path()) paths.insert(path);
  };
  add(named);
  if (!paths.empty()) return paths;
  for (const ModelPart& part : model.parts) add(part.source->name());
  return paths;
}

absl::StatusOr<FileDescriptor> OpenModelFile(const fs::path& path) {
  absl::StatusOr<FileDescriptor> file = FileDescriptor::OpenToRead(path);
  if (!file.ok()) return Annotate(Printable(StringOf(path)), file.status());
  return file;
}

double CachedShare(const FileDescriptor& file, std::uint64_t bytes) {
  constexpr std::uint64_t kMaxSamples = 128;
  const std::uint64_t count = std::clamp<std::uint64_t>(bytes / PageBytes(), 1, kMaxSamples);
  std::vector<std::uint64_t> offsets(count);
  for (std::uint64_t i = 0; i < count; ++i) offsets[i] = bytes / count * i + bytes / count / 2;
  return 1 - static_cast<double>(CountUncached(file.get(), offsets)) / static_cast<double>(count);
}

// Changed pages are not dropped until they are written.
void DropWholeFile(const FileDescriptor& file, std::uint64_t bytes) {
  file.Sync().IgnoreError();
  DropFromCache(file.get(), 0, bytes + kHugePageBytes);
}

absl::Status ReadIntoCache(const fs::path& path) {
  LC_ASSIGN_OR_RETURN(const FileDescriptor file, OpenModelFile(path));
  std::vector<std::byte> block(std::size_t{256} << 10);
  while (true) {
    const absl::StatusOr<std::size_t> got = file.Read(std::nullopt, block);
    if (!got.ok()) return Annotate(Printable(StringOf(path)), got.status());
    if (*got < block.size()) return absl::OkStatus();
  }
}

}  // namespace

absl::StatusOr<StoredModel> OpenStoredModel(const Arguments& arguments) {
  LC_RETURN_IF_ERROR(CheckNotAPipe(arguments.model));
  if (!arguments.program.empty()) LC_RETURN_IF_ERROR(CheckNotAPipe(arguments.program));
  const RecordingTree tree;
  LC_ASSIGN_OR_RETURN(Model model, OpenArgument(arguments.model, arguments, tree));

  std::set<fs::path> files = tree.StillInUse();
  if (files.empty()) files = FilesByName(model, arguments.model);
  if (files.empty())
    return Unsupported(Printable(arguments.model), ": cannot tell which files hold the model");
  return StoredModel{std::move(model), {files.begin(), files.end()}};
}

absl::StatusOr<CacheControl> CacheControl::For(const std::vector<fs::path>& paths) {
  CacheControl cache;
  for (const fs::path& path : paths) {
    LC_ASSIGN_OR_RETURN(const FileDescriptor file, OpenModelFile(path));
    LC_ASSIGN_OR_RETURN(const FileInfo info, file.Info(Printable(StringOf(path))));
    cache.files_.push_back({path, info.size, CachedShare(file, info.size) >= 0.5});
    cache.bytes_ += info.size;
    cache.is_on_network_ |= IsOnNetworkMount(file.get());
  }
  return cache;
}

absl::StatusOr<double> CacheControl::Drop() const {
  double cached_bytes = 0;
  for (const File& each : files_) {
    LC_ASSIGN_OR_RETURN(const FileDescriptor file, OpenModelFile(each.path));
    DropWholeFile(file, each.bytes);
    cached_bytes += CachedShare(file, each.bytes) * static_cast<double>(each.bytes);
    // Sampling a file that we may not write to reads a little of it.
    DropWholeFile(file, each.bytes);
  }
  return bytes_ == 0 ? 1 : cached_bytes / static_cast<double>(bytes_);
}

absl::Status CacheControl::Fill() const {
  for (const File& each : files_) LC_RETURN_IF_ERROR(ReadIntoCache(each.path));
  return absl::OkStatus();
}

absl::Status CacheControl::Restore() const {
  for (const File& each : files_) {
    if (each.was_cached) {
      LC_RETURN_IF_ERROR(ReadIntoCache(each.path));
    } else {
      LC_ASSIGN_OR_RETURN(const FileDescriptor file, OpenModelFile(each.path));
      DropWholeFile(file, each.bytes);
    }
  }
  return absl::OkStatus();
}

}  // namespace loadcombine::cli
