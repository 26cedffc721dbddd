#include "loadcombine/convert/open.h"

#include "convert/archive_tree.h"
#include "convert/gzip_source.h"
#include "core/status.h"
#include "serialize/file_type.h"
#include "serialize/memory_source.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

// `source` is at `root`, and `path` is `root` or leads into it. Nothing if it is not packed.
absl::StatusOr<std::optional<Model>> OpenPacked(std::shared_ptr<ByteSource> source,
                                                const fs::path& root, const fs::path& path,
                                                const OpenOptions& options) {
  LC_ASSIGN_OR_RETURN(const std::optional<Packing> packing, PackingOf(*source));
  if (!packing) return std::nullopt;
  ArchiveFormat format = packing == Packing::kZip ? ArchiveFormat::kZip : ArchiveFormat::kTar;
  if (packing == Packing::kGzip) {
    const std::shared_ptr<ByteSource> content = Gunzip(source, options.limits);
    LC_ASSIGN_OR_RETURN(const std::optional<Packing> inner, PackingOf(*content));
    if (inner != Packing::kTar) {
      if (path != root) return std::nullopt;
      return OpenModel(content, options);
    }
    if (source->size()) {
      format = ArchiveFormat::kTarGz;
    } else {
      source = content;
    }
  }
  if (!source->size()) {
    absl::StatusOr<std::string> bytes = ReadAll(*source, options.limits, Limit::kMemory);
    LC_RETURN_IF_ERROR(Within(source->name(), bytes.status()));
    source = OwnMemory(*std::move(bytes), source->name());
  }
  const Archive packed{source, format, options.limits};
  LC_ASSIGN_OR_RETURN(const ArchiveTree tree, ArchiveTree::Mount(root, packed));
  LC_ASSIGN_OR_RETURN(const fs::path model,
                      path == root || path == root / "" ? tree.FindOnlyModel() : path);
  return OpenModel(model, options, tree);
}

absl::StatusOr<Model> OpenPath(const fs::path& path, const OpenOptions& options,
                               const FileTree& files) {
  fs::path root = path;
  LC_ASSIGN_OR_RETURN(FileTree::Kind kind, files.KindOf(root));
  while (kind == FileTree::Kind::kAbsent && root.has_relative_path() && root.has_parent_path()) {
    root = root.parent_path();
    LC_ASSIGN_OR_RETURN(kind, files.KindOf(root));
  }
  const bool is_stream = kind == FileTree::Kind::kOther && root == path;
  if (kind == FileTree::Kind::kFile || is_stream) {
    LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> source, files.Open(root));
    if (is_stream) return OpenAnyModel(source, options);  // It cannot be opened twice.
    LC_ASSIGN_OR_RETURN(std::optional<Model> packed, OpenPacked(source, root, path, options));
    if (packed) return *std::move(packed);
  }
  return OpenModel(path, options, files);
}

}  // namespace

absl::StatusOr<Model> OpenAnyModel(const fs::path& path, const OpenOptions& options,
                                   const FileTree& files) {
  return WithoutExceptions([&] { return OpenPath(path, options, files); });
}

absl::StatusOr<Model> OpenAnyModel(const std::shared_ptr<ByteSource>& source,
                                   const OpenOptions& options) {
  if (source == nullptr) return OpenModel(source, options);
  return WithoutExceptions([&]() -> absl::StatusOr<Model> {
    LC_ASSIGN_OR_RETURN(std::optional<Model> packed,
                        OpenPacked(source, source->name(), source->name(), options));
    if (packed) return *std::move(packed);
    return OpenModel(source, options);
  });
}

}  // namespace loadcombine
