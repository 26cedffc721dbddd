// Opening models, with the GIL released.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "loadcombine/convert/open.h"
#include "loadcombine/serialize/program.h"
#include "python/native/bindings.h"
#include "serialize/sequential_source.h"

namespace loadcombine::python {
namespace {

namespace fs = std::filesystem;
using Program = std::optional<fs::path>;

// Has Python write straight into the outputs.
class PythonStream final : public SequentialSource {
 public:
  PythonStream(std::string name, nb::handle fill)
      : SequentialSource(std::move(name)), fill_(fill) {}

 private:
  absl::StatusOr<std::size_t> ReadNext(std::span<std::byte> out) override {
    std::size_t count = 0;
    const bool succeeded = !raised && CallPython([&] {
      const nb::object view = nb::steal(PyMemoryView_FromMemory(reinterpret_cast<char*>(out.data()),
                                                                std::ssize(out), PyBUF_WRITE));
      if (!view.is_valid()) throw nb::python_error();
      count = nb::cast<std::size_t>(fill_(view));
    });
    if (!succeeded) return absl::CancelledError("reading the stream raised an exception");
    return std::min(count, out.size());
  }

  nb::handle fill_;  // The Python Model keeps it alive.
};

std::string_view ViewOf(const Bytes& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

Model ModelOf(const std::shared_ptr<ByteSource>& source, const Program& program,
              bool find_program) {
  return Run([&] { return OpenAnyModel(source, {program, find_program}); });
}

Model FromPath(const fs::path& path, const Program& program, bool find_program, nb::handle remote) {
  const std::unique_ptr<FileTree> tree = remote.is_none() ? nullptr : TreeOf(remote);
  return Run([&] {
    return OpenAnyModel(path, {program, find_program}, tree ? *tree : LocalFiles());
  });
}

Model FromMemory(const Bytes& bytes, const Program& program, bool find_program) {
  return ModelOf(OpenMemory(ViewOf(bytes)), program, find_program);
}

Model FromDescriptor(int descriptor, const fs::path& name, const Program& program,
                     bool find_program) {
  return ModelOf(ValueOrRaise(OpenDescriptor(descriptor, name)), program, find_program);
}

Model FromStream(nb::handle fill, const Program& program, bool find_program) {
  return ModelOf(std::make_shared<PythonStream>("<stream>", fill), program, find_program);
}

void ExpectFromMemory(Model& model, const Bytes& program) {
  model.parts.at(0).expected = Run([&] { return ParseProgram(ViewOf(program)); });
  model.program = "the program";
}

}  // namespace

nb::class_<Model> BindOpening(nb::module_& module) {
  using nb::arg;
  return nb::class_<Model>(module, "Model")
      .def_static("from_path", FromPath, arg(), arg().none(), arg(), arg().none())
      .def_static("from_memory", FromMemory, arg(), arg().none(), arg(), nb::keep_alive<0, 1>())
      .def_static("from_descriptor", FromDescriptor, arg(), arg(), arg().none(), arg())
      .def_static("from_stream", FromStream, arg(), arg().none(), arg(), nb::keep_alive<0, 1>())
      .def("expect_from_memory", ExpectFromMemory)
      .def_ro("warnings", &Model::warnings)
      .def("index", [](const Model& self) { return Run([&] { return BuildIndex(self); }); });
}

}  // namespace loadcombine::python
