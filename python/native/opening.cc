// Opening models, with the GIL released.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "convert/formats/format.h"
#include "convert/open/folder.h"
#include "convert/open/hub.h"
#include "convert/open/snapshot.h"
#include "convert/transform/layer_names.h"
#include "core/platform/paths.h"
#include "core/status.h"
#include "loadcombine/convert/open.h"
#include "loadcombine/serialize/program.h"
#include "python/native/bindings.h"
#include "python/native/callback_source.h"
#include "serialize/model/model_files.h"
#include "text/tokenizer/import/file_names.h"

namespace loadcombine::python {
namespace {

namespace fs = std::filesystem;

void MakeLimits(Limits* self, const std::string& settings) {
  Limits limits;
  const absl::Status status = limits.Set(settings);
  if (!status.ok()) throw nb::value_error(Cat("limits: ", status.message()).c_str());
  new (self) Limits(limits);
}

Model ModelOf(const std::shared_ptr<ByteSource>& source, const OpenOptions& options) {
  return Run([&] { return OpenAnyModel(source, options); });
}

Model FromPath(const fs::path& path, const OpenOptions& options, nb::handle remote) {
  const std::unique_ptr<FileTree> tree = remote.is_none() ? nullptr : TreeOf(remote);
  return Run([&] { return OpenAnyModel(path, options, tree ? *tree : LocalFiles()); });
}

Model FromMemory(const Bytes& bytes, const OpenOptions& options) {
  return ModelOf(OpenMemory(ViewOf(bytes)), options);
}

Model FromDescriptor(int descriptor, const fs::path& name, const OpenOptions& options) {
  return ModelOf(ValueOrRaise(OpenDescriptor(descriptor, StringOf(name))), options);
}

Model FromStream(nb::handle fill, const OpenOptions& options) {
  return ModelOf(std::make_shared<CallbackSource>(fill), options);
}

void ExpectFromMemory(Model& model, const Bytes& program) {
  const fs::path name = "the program";
  model = Run([&]() -> absl::StatusOr<Model> {
    LC_ASSIGN_OR_RETURN(auto variables, ParseProgram(ViewOf(program), model.limits));
    return WithProgram(model, std::move(variables), name);
  });
}

void MakeOpenOptions(OpenOptions* self, std::optional<fs::path> program, bool find_program,
                     const Limits& limits, const std::optional<nb::bytes>& entry, bool layer_names,
                     bool uint16_as_bfloat16) {
  new (self) OpenOptions{std::move(program),
                         find_program,
                         limits,
                         entry ? std::optional(FromBytes(*entry)) : std::nullopt,
                         layer_names,
                         uint16_as_bfloat16};
}

nb::object PartsOfHubName(const fs::path& text) {
  const std::optional<HubName> name = ParseHubName(StringOf(text));
  if (!name) return nb::none();
  return nb::make_tuple(name->repository, name->revision, name->file);
}

std::optional<std::string> CachedCommit(const std::string& repository,
                                        const std::string& revision) {
  const absl::StatusOr<HubCacheEntry> entry = FindInHubCache({repository, revision});
  return entry.ok() ? std::optional(entry->commit) : std::nullopt;
}

// Empty for a file that cannot be read, since the loader will report that.
nb::list SideFilesOfCached(const fs::path& path) {
  std::vector<std::string> names =
      WithoutGil([&] { return SideFilesOf(path, Limits()).value_or(std::vector<std::string>()); });
  return ListOfEach(names, ToStr);
}

}  // namespace

nb::class_<Model> BindOpening(nb::module_& module) {
  using nb::arg;
  nb::class_<Limits>(module, "Limits").def("__init__", MakeLimits);
  nb::class_<OpenOptions>(module, "OpenOptions")
      .def("__init__", MakeOpenOptions, arg().none(), arg(), arg(), arg().none(), arg(), arg())
      .def_rw("prefetch_bytes", &OpenOptions::prefetch_bytes);
  module.attr("DEFAULT_PREFETCH_BYTES") = kDefaultPrefetchBytes;
  module.def("parse_hub_name", PartsOfHubName).def("stays_in_folder", StaysInFolder);
  module.def("hub_cache_folder", HubCacheFolder).def("cached_commit", CachedCommit);
  module.def("is_about_unfetched_files", IsAboutUnfetchedFiles);
  module.def("side_files_of", SideFilesOfCached);
  module.def("checkpoints_among", CheckpointsAmong).def("has_parameter_name", HasParameterName);
  module.attr("USUAL_CHECKPOINT_FILES") = UsualCheckpointFiles();
  module.attr("TOKENIZER_FILE_NAMES") = text::TokenizerFileNames(/*prefers_sentencepiece=*/false);
  module.attr("TOKENIZER_CONFIG_NAMES") = std::vector<std::string>(
      text::kTokenizerConfigNames.begin(), text::kTokenizerConfigNames.end());
  return nb::class_<Model>(module, "Model")
      .def_static("from_path", FromPath, arg(), arg(), arg().none())
      .def_static("from_memory", FromMemory, nb::keep_alive<0, 1>())
      .def_static("from_descriptor", FromDescriptor)
      .def_static("from_stream", FromStream, nb::keep_alive<0, 1>())
      .def("expect_from_memory", ExpectFromMemory)
      .def_ro("warnings", &Model::warnings);
}

}  // namespace loadcombine::python
