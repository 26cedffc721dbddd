#include "convert/open/resolve.h"

#include "convert/archive/gzip_source.h"
#include "convert/formats/torch/unpacked.h"
#include "convert/open/folder.h"
#include "convert/open/snapshot.h"
#include "core/platform/paths.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/file_type.h"
#include "serialize/io/memory_source.h"
#include "serialize/io/read_ahead_tree.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

class Resolver {
 public:
  Resolver(const OpenOptions& options, const FileTree& tree, bool unpacks = true)
      : options_(options), tree_(tree), unpacks_(unpacks) {}

  absl::StatusOr<ModelLocation> FromPath(const fs::path& path) const {
    LC_ASSIGN_OR_RETURN(FileTree::Kind kind, tree_.KindOf(path));
    if (kind == FileTree::Kind::kFolder) return FromFolder(path);
    if (kind == FileTree::Kind::kOther) {
      LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> stream, tree_.Open(path));
      return FromSource(stream);
    }

    // A path that does not exist may lead into an archive.
    fs::path root = path;
    while (kind == FileTree::Kind::kAbsent && root.has_relative_path() && root.has_parent_path()) {
      root = root.parent_path();
      LC_ASSIGN_OR_RETURN(kind, tree_.KindOf(root));
    }
    if (kind != FileTree::Kind::kFile) return FromPrefix(path);

    LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> source, tree_.Open(root));
    return FromFile(source, root, path, Directory{&tree_, root.parent_path()});
  }

  absl::StatusOr<ModelLocation> FromSource(const std::shared_ptr<ByteSource>& source) const {
    return FromFile(source, source->name(), source->name(), std::nullopt);
  }

 private:
  // An exported Paddle model comes before a checkpoint, unless only its program is there.
  absl::StatusOr<ModelLocation> FromFolder(const fs::path& folder) const {
    const absl::StatusOr<ModelFiles> exported = FindModelFiles(folder, tree_, options_.limits);
    if (exported.ok() && exported->parameters) return OfPaddle(*exported);
    if (absl::IsResourceExhausted(exported.status())) return exported.status();

    const absl::StatusOr<FolderCheckpoint> checkpoint = FindCheckpointIn(folder, tree_);
    if (checkpoint.ok() && !checkpoint->path) {
      if (exported.ok()) return OfPaddle(*exported);
      LC_ASSIGN_OR_RETURN(const auto unpacked, FindUnpackedTorchZip({&tree_, folder}));
      if (unpacked) return FromPath(*unpacked);
      const absl::StatusOr<ModelFiles> variables =
          FindVariableFolder(folder, exported.status(), tree_, options_.limits);
      if (variables.ok()) return OfPaddle(*variables);
      if (checkpoint->passed_over.empty() || variables.status() != exported.status())
        return variables.status();
      return WithMessage(exported.status(),
                         Cat(exported.status().message(), "; it has ", checkpoint->passed_over));
    }
    if (exported.ok()) {
      const absl::Status variables = CheckVariableFiles(*exported);
      if (variables.ok()) return OfPaddle(*exported);
      if (absl::IsResourceExhausted(variables)) return variables;
    }

    LC_RETURN_IF_ERROR(checkpoint.status());
    const fs::path path = checkpoint->path.value_or(folder);
    LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, tree_.KindOf(path));
    if (kind == FileTree::Kind::kFolder)
      return exported.ok() ? OfPaddle(*exported) : exported.status();

    const Format* set = checkpoint->set_format;
    LC_ASSIGN_OR_RETURN(ModelLocation location,
                        set != nullptr ? FromSetOfFiles(*set, path) : FromPath(path));
    if ((set == nullptr && IsVariantOrComponent(StringOf(path.filename()))) ||
        !checkpoint->passed_over.empty()) {
      location.warnings.push_back(
          Cat(Printable(StringOf(path)), " is read as the only checkpoint in its folder, though ",
              checkpoint->passed_over.empty() ? "its name is that of a variant or a component"
                                              : "there is also " + checkpoint->passed_over,
              "; name the file if it is the one you want"));
    }
    return location;
  }

  absl::StatusOr<ModelLocation> FromSetOfFiles(const Format& format, const fs::path& path) const {
    LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> source, tree_.Open(path));
    LC_ASSIGN_OR_RETURN(InputFile file, InputFile::From(source, options_.limits,
                                                        Directory{&tree_, path.parent_path()}));
    file.stands_for_folder = true;
    return At(format, std::move(file));
  }

  // Nothing is at `path`, so it is the common prefix of a Paddle model's files, or missing.
  absl::StatusOr<ModelLocation> FromPrefix(const fs::path& path) const {
    LC_ASSIGN_OR_RETURN(const ModelFiles files, FindModelFiles(path, tree_, options_.limits));
    if (!files.parameters) LC_RETURN_IF_ERROR(CheckVariableFiles(files));
    return OfPaddle(files);
  }

  // `source` is at `root`, and `path` is `root` or leads into it.
  absl::StatusOr<ModelLocation> FromFile(const std::shared_ptr<ByteSource>& source,
                                         const fs::path& root, const fs::path& path,
                                         std::optional<Directory> directory) const {
    LC_ASSIGN_OR_RETURN(const InputFile file,
                        InputFile::From(source, options_.limits, std::move(directory)));
    const std::optional<Packing> packing = PackingOf(file.head);

    // Some formats are zip archives themselves.
    if (path == root && (!packing || packing == Packing::kZip)) {
      LC_ASSIGN_OR_RETURN(const Format* format, RecognizeFormat(file));
      if (format != &CombinedFormat()) return At(*format, file);
    }

    if (unpacks_ && file.zip)
      return FromArchive(file.source, ArchiveFormat::kZip, root, path, file.zip->archive().zip);
    if (unpacks_ && packing == Packing::kTar)
      return FromArchive(file.source, ArchiveFormat::kTar, root, path);
    if (unpacks_ && packing == Packing::kGzip) return FromGzip(file.source, root, path);

    if (!file.directory) return At(CombinedFormat(), file);
    LC_ASSIGN_OR_RETURN(const ModelFiles files, FindModelFiles(path, tree_, options_.limits));
    return OfPaddle(files, files.parameters == root ? file.source : nullptr);
  }

  absl::StatusOr<ModelLocation> FromGzip(const std::shared_ptr<ByteSource>& source,
                                         const fs::path& root, const fs::path& path) const {
    const std::shared_ptr<ByteSource> content = Gunzip(source, options_.limits);
    LC_ASSIGN_OR_RETURN(const std::string head, HeadOf(*content));
    if (PackingOf(head) == Packing::kTar) {
      return source->size() ? FromArchive(source, ArchiveFormat::kTarGz, root, path)
                            : FromArchive(content, ArchiveFormat::kTar, root, path);
    }
    if (path != root) return FromPrefix(path);

    LC_ASSIGN_OR_RETURN(ModelLocation location,
                        Resolver(options_, tree_, /*unpacks=*/false).FromSource(content));
    // The program is the one named like the file that unpacking would give.
    if (options_.find_program && !location.program && tree_.is_local()) {
      const fs::path unpacked =
          path.extension() == ".gz" ? fs::path(path).replace_extension() : path;
      LC_ASSIGN_OR_RETURN(const auto programs, ProgramsNamedLike(unpacked, tree_, options_.limits));
      if (!programs.empty()) location.program = programs[0];
    }
    if (HasParameterName(path)) {
      location.warnings.push_back(
          Cat(Printable(StringOf(path)), " is a gzip file despite its name; unpack it for Paddle"));
    }
    return location;
  }

  absl::StatusOr<ModelLocation> FromArchive(const std::shared_ptr<ByteSource>& source,
                                            ArchiveFormat format, const fs::path& root,
                                            const fs::path& path,
                                            std::shared_ptr<const ZipLayout> zip = nullptr) const {
    LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> file, Seekable(source, options_.limits));
    const Archive packed{
        .file = file, .format = format, .limits = options_.limits, .zip = std::move(zip)};
    LC_ASSIGN_OR_RETURN(ArchiveTree mounted, ArchiveTree::Mount(root, packed));
    const auto archive = std::make_shared<const ArchiveTree>(std::move(mounted));

    LC_ASSIGN_OR_RETURN(const fs::path model,
                        path == root || path == root / "" ? archive->FindOnlyModel() : path);
    LC_ASSIGN_OR_RETURN(ModelLocation location,
                        Resolver(options_, *archive, /*unpacks=*/false).FromPath(model));
    location.archive = archive;
    return location;
  }

  ModelLocation At(const Format& format, InputFile file) const {
    return {
        .tree = &tree_, .format = &format, .file = std::move(file), .program = options_.program};
  }

  // `parameters` is null unless that file is open already.
  absl::StatusOr<ModelLocation> OfPaddle(const ModelFiles& files,
                                         std::shared_ptr<ByteSource> parameters = nullptr) const {
    if (files.parameters && parameters == nullptr) {
      LC_ASSIGN_OR_RETURN(parameters, tree_.Open(*files.parameters));
    }
    ModelLocation location = At(CombinedFormat(), {std::move(parameters)});
    location.paddle_files = files;
    return location;
  }

  // Whether every variable has its file. That takes parsing the program, so it is asked only where
  // the path could also mean another model.
  absl::Status CheckVariableFiles(const ModelFiles& files) const {
    return OpenModelFiles(files, nullptr, options_, tree_).status();
  }

  const OpenOptions& options_;
  const FileTree& tree_;
  bool unpacks_;  // An archive inside another is not opened.
};

absl::StatusOr<ModelLocation> ResolveInHubCache(const HubName& name, const OpenOptions& options,
                                                const FileTree& tree) {
  LC_ASSIGN_OR_RETURN(const HubCacheEntry entry, FindInHubCache(name));
  LC_ASSIGN_OR_RETURN(const SnapshotFolder folder, SnapshotFolder::Of(entry));
  const absl::StatusOr<std::optional<std::string>> doubt = CheckCachedModel(entry, folder);
  LC_RETURN_IF_ERROR(WithDownloadAdvice(name, doubt.status()));

  absl::StatusOr<ModelLocation> location = Resolver(options, tree).FromPath(entry.path);
  LC_RETURN_IF_ERROR(WithDownloadAdvice(name, location.status()));
  location->hub = name;
  if (const std::optional<std::string>& warning = *doubt) location->warnings.push_back(*warning);
  return location;
}

}  // namespace

absl::StatusOr<ModelLocation> ResolveModel(const fs::path& path, const OpenOptions& options,
                                           const FileTree& tree) {
  absl::StatusOr<ModelLocation> local = Resolver(options, tree).FromPath(path);
  const std::optional<HubName> name =
      tree.is_local() && IsMissing(local.status()) ? ParseHubName(StringOf(path)) : std::nullopt;
  if (!name) return local;

  absl::StatusOr<ModelLocation> cached = ResolveInHubCache(*name, options, tree);
  if (!IsMissing(cached.status()) || StringOf(path).starts_with("hf:")) return cached;
  // A single word is more likely a mistyped path.
  if (StringOf(path).find_first_of("/@:") == std::string::npos) return local;
  return Annotate(Cat(local.status().message(), "; as a hub name"), cached.status());
}

absl::StatusOr<ModelLocation> ResolveModel(const std::shared_ptr<ByteSource>& source,
                                           const OpenOptions& options) {
  if (source == nullptr) return InvalidArgument("the source is null");
  return Resolver(options, LocalFiles())
      .FromSource(ReadAheadTree(LocalFiles(), options).Adopt(source));
}

}  // namespace loadcombine
