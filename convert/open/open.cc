#include "loadcombine/convert/open.h"

#include "convert/archive/gzip_source.h"
#include "convert/open/archive_tree.h"
#include "convert/open/checkpoint.h"
#include "convert/open/folder.h"
#include "convert/open/hub.h"
#include "convert/transform/layer_names.h"
#include "core/status.h"
#include "loadcombine/serialize/program.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/io/file_type.h"
#include "serialize/io/memory_source.h"
#include "serialize/model/model_files.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;
using MaybeModel = absl::StatusOr<std::optional<Model>>;

// Each Try gives nothing where the file is not of its kind.
class Opener {
 public:
  Opener(const OpenOptions& options, const FileTree& files, bool is_in_archive = false)
      : options_(options), files_(files), is_in_archive_(is_in_archive) {}

  absl::StatusOr<Model> FromPath(const fs::path& path) const {
    fs::path root = path;
    LC_ASSIGN_OR_RETURN(FileTree::Kind kind, files_.KindOf(root));
    if (kind == FileTree::Kind::kFolder) return FromFolder(path);
    while (kind == FileTree::Kind::kAbsent && root.has_relative_path() && root.has_parent_path()) {
      root = root.parent_path();
      LC_ASSIGN_OR_RETURN(kind, files_.KindOf(root));
    }
    const bool is_stream = kind == FileTree::Kind::kOther && root == path;
    if (kind == FileTree::Kind::kFile || is_stream) {
      LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> source, files_.Open(root));
      if (is_stream) return FromSource(source);  // It cannot be opened twice.
      const Neighbourhood beside{files_, root.parent_path()};
      LC_ASSIGN_OR_RETURN(std::optional<Model> model, TryFile(source, root, path, &beside));
      if (model) return *std::move(model);
    }
    return OfPaddle(OpenModel(path, options_, files_));
  }

  absl::StatusOr<Model> FromSource(const std::shared_ptr<ByteSource>& source) const {
    LC_ASSIGN_OR_RETURN(std::optional<Model> model,
                        TryFile(source, source->name(), source->name(), nullptr));
    if (model) return *std::move(model);
    return OfPaddle(OpenModel(source, options_));
  }

 private:
  // An exported Paddle model comes first.
  absl::StatusOr<Model> FromFolder(const fs::path& folder) const {
    absl::StatusOr<Model> exported = OpenModel(folder, options_, files_);
    if (exported.ok() || absl::IsResourceExhausted(exported.status()))
      return OfPaddle(std::move(exported));
    LC_ASSIGN_OR_RETURN(const std::optional<fs::path> checkpoint, FindCheckpointIn(folder, files_));
    if (!checkpoint) return exported;
    LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, files_.KindOf(*checkpoint));
    return kind == FileTree::Kind::kFolder ? exported : FromPath(*checkpoint);
  }

  absl::StatusOr<Model> OfPaddle(absl::StatusOr<Model> model) const {
    if (!model.ok()) return model;
    LC_RETURN_IF_ERROR(RefuseEntry(*model));
    if (!options_.layer_names) return model;
    return WithLayerNames(*std::move(model), options_.program ? LocalFiles() : files_);
  }

  absl::Status RefuseEntry(const Model& model) const {
    if (options_.entry.value_or(".") == "." || model.parts.empty()) return absl::OkStatus();
    return InvalidArgument(model.parts[0].source->name(),
                           ": only a PyTorch or .pdparams checkpoint has entries to choose from");
  }

  MaybeModel TryCheckpoint(const std::shared_ptr<ByteSource>& source, std::string_view head,
                           const Neighbourhood* beside) const {
    LC_ASSIGN_OR_RETURN(std::optional<Model> model, OpenCheckpoint(source, head, beside, options_));
    if (model && FormatOf(*model, {}) == "safetensors") LC_RETURN_IF_ERROR(RefuseEntry(*model));
    if (!model || !options_.program) return model;
    LC_ASSIGN_OR_RETURN(const std::vector<RecordSpec> variables,
                        ReadProgram(*options_.program, LocalFiles(), options_.limits));
    return FitToProgram(*std::move(model), variables, *options_.program);
  }

  // `source` is at `root`, and `path` is `root` or leads into it.
  MaybeModel TryFile(std::shared_ptr<ByteSource> source, const fs::path& root, const fs::path& path,
                     const Neighbourhood* beside) const {
    LC_ASSIGN_OR_RETURN(const std::string head, HeadOf(*source));
    const std::optional<Packing> packing = PackingOf(head);
    if (packing == Packing::kZip) {
      LC_ASSIGN_OR_RETURN(source, Seekable(source, options_.limits));
    }
    if (path == root && packing.value_or(Packing::kZip) == Packing::kZip) {
      LC_ASSIGN_OR_RETURN(std::optional<Model> model, TryCheckpoint(source, head, beside));
      if (model) return model;
    }
    if (!packing || is_in_archive_) return std::nullopt;
    if (packing == Packing::kZip) return FromArchive(source, ArchiveFormat::kZip, root, path);
    if (packing == Packing::kTar) return FromArchive(source, ArchiveFormat::kTar, root, path);

    const std::shared_ptr<ByteSource> content = Gunzip(source, options_.limits);
    LC_ASSIGN_OR_RETURN(const std::string inner_head, HeadOf(*content));
    if (PackingOf(inner_head) == Packing::kTar) {
      return source->size() ? FromArchive(source, ArchiveFormat::kTarGz, root, path)
                            : FromArchive(content, ArchiveFormat::kTar, root, path);
    }
    if (path != root) return std::nullopt;
    return FromGzipped(content, path);
  }

  // The program is the one named like the file that unpacking would give.
  absl::StatusOr<Model> FromGzipped(const std::shared_ptr<ByteSource>& content,
                                    const fs::path& path) const {
    OpenOptions options = options_;
    if (options.find_program && !options.program && &files_ == &LocalFiles()) {
      const fs::path unpacked =
          path.extension() == ".gz" ? fs::path(path).replace_extension() : path;
      const std::vector<fs::path> programs = ProgramsNamedLike(unpacked, files_, options.limits);
      if (!programs.empty()) options.program = programs[0];
    }
    LC_ASSIGN_OR_RETURN(Model model,
                        Opener(options, files_, /*is_in_archive=*/true).FromSource(content));
    if (HasParameterName(path)) {
      model.warnings.push_back(
          Cat(Printable(path.native()), " is a gzip file despite its name; unpack it for Paddle"));
    }
    return model;
  }

  absl::StatusOr<Model> FromArchive(const std::shared_ptr<ByteSource>& source, ArchiveFormat format,
                                    const fs::path& root, const fs::path& path) const {
    LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> file, Seekable(source, options_.limits));
    LC_ASSIGN_OR_RETURN(const ArchiveTree tree,
                        ArchiveTree::Mount(root, {file, format, options_.limits}));
    LC_ASSIGN_OR_RETURN(const fs::path model,
                        path == root || path == root / "" ? tree.FindOnlyModel() : path);
    return Opener(options_, tree, /*is_in_archive=*/true).FromPath(model);
  }

  const OpenOptions& options_;
  const FileTree& files_;
  bool is_in_archive_;  // An archive inside another is not opened.
};

absl::StatusOr<Model> OpenFromHubCache(const HubName& name, const OpenOptions& options) {
  LC_ASSIGN_OR_RETURN(const fs::path path, FindInHubCache(name));
  absl::StatusOr<Model> model = Opener(options, LocalFiles()).FromPath(path);
  if (!IsMissing(model.status())) return model;
  return Missing(model.status().message(), "; to download the rest, run `", DownloadCommand(name),
                 "`");
}

absl::StatusOr<Model> OpenPathOrHubName(const fs::path& path, const OpenOptions& options,
                                        const FileTree& files) {
  absl::StatusOr<Model> local = Opener(options, files).FromPath(path);
  if (&files != &LocalFiles() || !IsMissing(local.status())) return local;
  const std::optional<HubName> name = ParseHubName(path.native());
  if (!name) return local;
  absl::StatusOr<Model> cached = OpenFromHubCache(*name, options);
  if (!IsMissing(cached.status()) || path.native().starts_with("hf:")) return cached;
  if (path.native().find_first_of("/@:") == std::string::npos) return local;  // Likelier a slip.
  return Annotate(Cat(local.status().message(), "; as a hub name"), cached.status());
}

}  // namespace

absl::StatusOr<Model> OpenAnyModel(const fs::path& path, const OpenOptions& options,
                                   const FileTree& files) {
  return WithoutExceptions([&] { return OpenPathOrHubName(path, options, files); });
}

absl::StatusOr<Model> OpenAnyModel(const std::shared_ptr<ByteSource>& source,
                                   const OpenOptions& options) {
  if (source == nullptr) return OpenModel(source, options);
  return WithoutExceptions([&] { return Opener(options, LocalFiles()).FromSource(source); });
}

}  // namespace loadcombine
