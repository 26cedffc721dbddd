// Converting models and exporting taggers, with the GIL released.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "core/platform/paths.h"
#include "core/status.h"
#include "frontend/convert_files.h"
#include "python/native/bindings.h"
#include "python/native/loading.h"
#include "python/native/writing.h"

namespace loadcombine::python {
namespace {

namespace fs = std::filesystem;
using frontend::ConvertRequest;

void MakeRequest(ConvertRequest* self, const fs::path& in, const fs::path& out,
                 const OpenOptions& opening,
                 const std::vector<std::pair<nb::bytes, fs::path>>& vocab_files,
                 std::optional<std::string_view> dtype, const std::vector<nb::bytes>& keep_dtype,
                 const BytePairs& metadata, bool dry_run) {
  ConvertRequest request{
      .in = in,
      .out = out,
      .opening = opening,
      .options = {.metadata = MetadataFrom(metadata), .dry_run = dry_run},
      .option_names = {"program=False", "keep_dtype=PATTERN", "vocab=\"exact\""}};
  for (const auto& [name, file] : vocab_files) request.vocab_files[FromBytes(name)] = file;
  request.options.keep_dtype = StringsFrom(keep_dtype);
  request.options.dtype = FloatingDtype(dtype);
  new (self) ConvertRequest(std::move(request));
}

nb::tuple RunRequest(decltype(&frontend::ConvertFiles) convert, ConvertRequest& request,
                     nb::handle progress) {
  request.options.progress = WriteReporter(progress);
  request.warn = WarnCaller;
  const auto outcome = WithoutGil([&] { return convert(request); });

  // A callback's exception comes first, unless it was about a file that has since been identified
  // as a tagger's pack.
  const std::exception_ptr error = std::exchange(callback_error, nullptr);
  if (error && ErrorKindOf(outcome.status()) != ErrorKind::kMismatched)
    std::rethrow_exception(error);
  if (frontend::IsConflictingRequest(outcome.status()))
    throw nb::value_error(Cat(outcome.status().message()).c_str());
  RaiseIfError(outcome.status());

  nb::list changes;
  for (const auto& [from, to, before, after, steps] : outcome->converted.changes) {
    changes.append(nb::make_tuple(ToStr(from), to ? ToStr(*to) : nb::none(),
                                  std::vector(before.begin(), before.end()),
                                  std::vector(after.begin(), after.end()), steps));
  }
  return nb::make_tuple(outcome->output.path, RecordsToPython(outcome->converted.records), changes);
}

nb::tuple ConvertWith(ConvertRequest request, nb::handle open_model, nb::handle pack_tokenizer,
                      nb::handle progress) {
  request.open_model = [open_model](const OpenOptions& options) {
    return ResultOf<Model>(open_model, options.layer_names, options.uint16_as_bfloat16);
  };
  if (!pack_tokenizer.is_none())
    request.pack_tokenizer = [pack_tokenizer] { return ResultOf<Attachment>(pack_tokenizer); };
  return RunRequest(frontend::ConvertFiles, request, progress);
}

}  // namespace

void BindConverting(nb::module_& module) {
  using nb::arg;
  using OptionalPath = const std::optional<fs::path>&;
  nb::class_<Attachment>(module, "Attachment")
      .def("save",
           [](const Attachment& self, const fs::path& path) {
             Run([&] { return SaveAttachment(self, path, WarnCaller); });
           })
      .def("to_bytes", [](const Attachment& self) {
        const std::string bytes = Run([&] { return AttachmentToMemory(self); });
        return nb::bytes(bytes.data(), bytes.size());
      });
  nb::class_<ConvertRequest>(module, "ConvertRequest")
      .def("__init__", MakeRequest, arg(), arg(), arg(), arg(), arg().none(), arg(), arg(), arg())
      .def(
          "set_conversion",
          [](ConvertRequest& self, bool indexed, OptionalPath rules, std::optional<bool> keep_heads,
             OptionalPath for_program, OptionalPath tokenizer, std::optional<bool> layer_names) {
            self.options.indexed = indexed;
            if (rules) self.options.rename = {StringOf(*rules), keep_heads};
            self.options.for_program = for_program;
            self.tokenizer = tokenizer;
            self.layer_names = layer_names;
          },
          arg(), arg().none(), arg().none(), arg().none(), arg().none(), arg().none())
      .def(
          "set_tagger",
          [](ConvertRequest& self, OptionalPath navec, std::optional<double> eps,
             std::optional<int> padding, const std::optional<std::string>& navec_id) {
            if (self.in.empty() && (navec || eps || padding || navec_id))
              throw nb::type_error("a tagger can be exported only from a path");
            self.tagger = {.navec = navec, .eps = eps, .padding = padding, .navec_id = navec_id};
          },
          arg().none(), arg().none(), arg().none(), arg().none())
      .def("convert", ConvertWith, arg(), arg().none(), arg().none())
      .def(
          "export_tagger",
          [](ConvertRequest request, nb::handle progress) {
            return RunRequest(frontend::ExportTaggerFiles, request, progress);
          },
          arg().none());
}

}  // namespace loadcombine::python
