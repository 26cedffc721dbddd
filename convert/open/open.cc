// Opens what resolve.h has found.
#include "loadcombine/convert/open.h"

#include <algorithm>
#include <iterator>

#include "convert/formats/carried_metadata.h"
#include "convert/formats/distributed/distributed.h"
#include "convert/formats/omissions.h"
#include "convert/json/json_reader.h"
#include "convert/open/other_parts.h"
#include "convert/open/resolve.h"
#include "convert/transform/layer_names.h"
#include "loadcombine/convert/nested.h"
#include "loadcombine/serialize/program.h"
#include "serialize/io/file_type.h"
#include "serialize/io/memory_source.h"
#include "serialize/io/read_ahead_tree.h"
#include "serialize/io/text.h"

namespace loadcombine {
namespace {

// Takes only a config that describes a model, since it may get published with the weights.
absl::Status AddConfig(const Directory& directory, const Limits& limits, ModelInfo& info) {
  constexpr std::uint64_t kMaxConfigBytes = 8 << 20;
  const std::filesystem::path path = directory.path / "config.json";
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, directory.tree->KindOf(path));
  if (kind != FileTree::Kind::kFile) return absl::OkStatus();
  LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> file, directory.tree->Open(path));
  if (file->size() > kMaxConfigBytes) return absl::OkStatus();
  LC_ASSIGN_OR_RETURN(const std::string text, ReadWhole(file, limits));

  // It is only carried along, so it is searched and not parsed.
  const auto has = [&](std::string_view key) { return text.find(key) != std::string::npos; };
  if (IsJsonObject(text) && simdjson::validate_utf8(text) &&
      (has("\"model_type\"") || has("\"architecture")))
    info.context[kConfigKey] = WithoutByteOrderMark(text);
  return absl::OkStatus();
}

// Paddle's predictor takes a file of this name for a combined file, whatever it holds.
absl::Status CheckNameFitsFormat(const ByteSource& file, std::string_view format) {
  const std::filesystem::path path = file.name();
  if (path.extension() != ".pdiparams" && path.filename() != "__params__") return absl::OkStatus();
  return Mismatched(file.name(), ": despite its name this is a training checkpoint (", format,
                    "), which a Paddle program cannot load; export the model with paddle.jit.save, "
                    "or use `loadcombine convert --for PROGRAM`");
}

// With `structure`, a format that has one is read with it.
absl::StatusOr<Model> OpenCheckpoint(const ModelLocation& location, const OpenOptions& options,
                                     NestedModel* structure) {
  Format format = *location.format;
  if (structure != nullptr && format.read_nested != nullptr) {
    if (options.program) {
      return InvalidArgument(location.file.source->name(),
                             ": a checkpoint cannot both keep its structure and fit a program");
    }
    format.read = format.read_nested;
  }
  LC_ASSIGN_OR_RETURN(Checkpoint checkpoint, ReadCheckpoint(format, location.file, options));
  LC_RETURN_IF_ERROR(
      Annotate(location.file.source->name(), TakeLocalTensors(checkpoint, options.limits)));
  if (structure != nullptr) {
    structure->tree = std::move(checkpoint.tree);
    structure->arrays = std::move(checkpoint.arrays);
  }
  Model model{.parts = std::move(checkpoint.files),
              .warnings = std::move(checkpoint.warnings),
              .limits = options.limits,
              .omitted = std::move(checkpoint.omitted)};

  const ByteSource& file = *location.file.source;
  if (const absl::Status name = CheckNameFitsFormat(file, checkpoint.format); !name.ok()) {
    model.warnings.emplace_back(name.message());
    checkpoint.defect.Update(name);
  }
  LC_RETURN_IF_ERROR(OmitOtherParts(location.file, model.omitted));

  if (location.file.directory && options.find_program) {
    const absl::Status config = AddConfig(*location.file.directory, options.limits, checkpoint);
    if (absl::IsResourceExhausted(config)) return config;
    if (!config.ok()) model.warnings.push_back(Cat("the config is left out: ", config.message()));
  }
  model = WithRecords(std::move(checkpoint), std::move(model));
  if (!options.program) return model;

  LC_ASSIGN_OR_RETURN(const std::vector<RecordSpec> variables,
                      ReadProgram(*options.program, LocalFiles(), options.limits));
  return FitToProgram(std::move(model), variables, *options.program);
}

absl::StatusOr<Model> OpenPaddleModel(const ModelLocation& location, const OpenOptions& options) {
  const std::shared_ptr<ByteSource>& source = location.file.source;
  LC_ASSIGN_OR_RETURN(Model model,
                      location.paddle_files
                          ? OpenModelFiles(*location.paddle_files, source, options, *location.tree)
                          : OpenModel(source, options));
  if (!model.parts.empty()) {
    LC_RETURN_IF_ERROR(
        Annotate(model.parts[0].source->name(), CheckEntry(*location.format, options)));
  }
  if (!options.layer_names) return model;
  return WithLayerNames(std::move(model), options.program ? LocalFiles() : *location.tree);
}

absl::StatusOr<Model> OpenLocation(const ModelLocation& location, OpenOptions options,
                                   const std::filesystem::path& named = {},
                                   NestedModel* structure = nullptr) {
  options.program = location.program;
  absl::StatusOr<Model> model = location.format->read != nullptr
                                    ? OpenCheckpoint(location, options, structure)
                                    : OpenPaddleModel(location, options);
  if (!model.ok())
    return location.hub ? WithDownloadAdvice(*location.hub, model.status()) : model.status();
  model->warnings.insert(model->warnings.end(), location.warnings.begin(), location.warnings.end());

  if (location.archive)
    std::ranges::move(location.archive->OmittedFrom(*model, named),
                      std::back_inserter(model->omitted));
  std::ranges::move(WarningsAbout(model->omitted), std::back_inserter(model->warnings));
  RestoreSources(model->parts);
  return model;
}

NestedModel OpenNestedAt(const ModelLocation& location, const OpenOptions& options,
                         const std::filesystem::path& named = {}) {
  NestedModel nested;
  nested.model = OrThrow(OpenLocation(location, options, named, &nested));
  return nested;
}

}  // namespace

absl::StatusOr<NestedModel> OpenResolved(const ModelLocation& location, const OpenOptions& options,
                                         const std::filesystem::path& named, bool keeps_structure) {
  return WithoutExceptions([&] {
    return keeps_structure ? OpenNestedAt(location, options, named)
                           : NestedModel{OrThrow(OpenLocation(location, options, named))};
  });
}

absl::StatusOr<Model> OpenAnyModel(const std::filesystem::path& path, const OpenOptions& options,
                                   const FileTree& files) {
  return WithoutExceptions([&] {
    const ReadAheadTree tree(files, options);
    return OpenLocation(OrThrow(ResolveModel(path, options, tree)), options, path);
  });
}

absl::StatusOr<Model> OpenAnyModel(const std::shared_ptr<ByteSource>& source,
                                   const OpenOptions& options) {
  return WithoutExceptions(
      [&] { return OpenLocation(OrThrow(ResolveModel(source, options)), options); });
}

absl::StatusOr<NestedModel> OpenNested(const std::filesystem::path& path,
                                       const OpenOptions& options, const FileTree& files) {
  return WithoutExceptions([&] {
    const ReadAheadTree tree(files, options);
    return OpenNestedAt(OrThrow(ResolveModel(path, options, tree)), options, path);
  });
}

absl::StatusOr<NestedModel> OpenNested(const std::shared_ptr<ByteSource>& source,
                                       const OpenOptions& options) {
  return WithoutExceptions(
      [&] { return OpenNestedAt(OrThrow(ResolveModel(source, options)), options); });
}

}  // namespace loadcombine
