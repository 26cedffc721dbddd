// Converting models, with the GIL released.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "convert/write/output_path.h"
#include "core/status.h"
#include "loadcombine/convert/convert.h"
#include "loadcombine/convert/vocab_file.h"
#include "python/native/bindings.h"
#include "python/native/reporter.h"

namespace loadcombine::python {
namespace {

void MakeConvertOptions(ConvertOptions* self, bool indexed, std::optional<std::string_view> dtype,
                        const BytePairs& metadata,
                        const std::optional<std::filesystem::path>& table,
                        std::optional<bool> keep_heads,
                        const std::optional<std::filesystem::path>& for_program, bool dry_run) {
  ConvertOptions options{.indexed = indexed,
                         .metadata = MetadataFrom(metadata),
                         .for_program = for_program,
                         .dry_run = dry_run};
  if (dtype) {
    options.dtype = DataTypeFromName(*dtype);
    if (!options.dtype || !IsFloating(*options.dtype))
      throw nb::value_error(Cat("dtype must name a floating type, not ", *dtype).c_str());
  }
  if (table) options.rename = {table->native(), keep_heads};
  new (self) ConvertOptions(std::move(options));
}

// Returns how many tokens were dropped as repeats.
std::size_t AddVocabFile(ConvertOptions& self, const nb::bytes& name,
                         const std::filesystem::path& path, const Limits& limits) {
  Vocab& vocab = self.vocabs[FromBytes(name)] = Run([&] { return ReadVocabFile(path, limits); });
  return vocab.dropped().size();
}

nb::tuple ConvertModel(const Model& model, const std::filesystem::path& in,
                       const std::filesystem::path& out, ConvertOptions options,
                       nb::handle progress) {
  const OutputPath output = Run([&] { return ResolveOutput(in, out); });
  options.must_fit_program = output.is_the_input;
  options.progress = Reporter(progress);
  const Converted converted = Run([&] { return Convert(model, output.path, options); });
  nb::list changes;
  for (const auto& [from, to, before, after, steps] : converted.changes) {
    changes.append(nb::make_tuple(ToStr(from), to ? ToStr(*to) : nb::none(),
                                  std::vector(before.begin(), before.end()),
                                  std::vector(after.begin(), after.end()), steps));
  }
  return nb::make_tuple(output.path, converted.records, changes, converted.warnings);
}

}  // namespace

void BindConverting(nb::module_& module, nb::class_<Model> model) {
  using nb::arg;
  nb::class_<Attachment>(module, "Attachment")
      .def("save",
           [](const Attachment& self, const std::filesystem::path& path) {
             RaiseIfError(WithoutGil([&] { return SaveAttachment(self, path); }));
           })
      .def("to_bytes", [](const Attachment& self) {
        const std::string bytes = Run([&] { return AttachmentToMemory(self); });
        return nb::bytes(bytes.data(), bytes.size());
      });
  nb::class_<ConvertOptions>(module, "ConvertOptions")
      .def("__init__", MakeConvertOptions, arg(), arg().none(), arg(), arg().none(), arg().none(),
           arg().none(), arg())
      .def("add_vocab_file", AddVocabFile)
      .def("keep_dtype",
           [](ConvertOptions& self, const nb::bytes& pattern) {
             self.keep_dtype.push_back(FromBytes(pattern));
           })
      .def("attach", [](ConvertOptions& self, const Attachment& attachment) {
        self.attachments.push_back(attachment);
      });
  model.def("convert", ConvertModel, arg(), arg(), arg(), arg().none());
  module.def("is_combined_name", [](const std::filesystem::path& path) {
    return OutputFormatFor(path) == OutputFormat::kCombined;
  });
}

}  // namespace loadcombine::python
