// Opening and loading, with the GIL released.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <chrono>

#include "loadcombine/serialize/program.h"
#include "python/native/bindings.h"
#include "serialize/sequential_source.h"

namespace loadcombine::python {
namespace {

namespace fs = std::filesystem;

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

// Taking the GIL can mean waiting for another thread, so Python is visited only now and then.
class Reporter {
 public:
  explicit Reporter(nb::handle callback) : callback_(callback) {}

  bool operator()(const Progress& progress) {
    constexpr std::chrono::milliseconds kInterval{50};
    const auto now = std::chrono::steady_clock::now();
    if (now - last_visit_ < kInterval) return true;
    last_visit_ = now;
    return CallPython([&] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      if (!callback_.is_none()) callback_(progress.done, progress.total);
    });
  }

 private:
  nb::handle callback_;
  std::chrono::steady_clock::time_point last_visit_ = std::chrono::steady_clock::now();
};

template <typename What>
nb::list LoadFor(const What& what, const CUDAContext* gpu, bool fp16, bool exact_vocab,
                 std::size_t threads, nb::handle progress) {
  const LoadOptions options{.device = gpu != nullptr ? Device(*gpu) : Device(),
                            .fp16 = fp16 ? Fp16::kFloating : Fp16::kOff,
                            .vocab_mode = exact_vocab ? VocabMode::kByteExact : VocabMode::kNfd,
                            .threads = threads,
                            .progress = Reporter(progress)};
  Loaded loaded = Run([&] {
    if constexpr (std::is_same_v<What, Model>) {
      return Load(what, options);
    } else {
      return LoadRecords({what}, options);
    }
  });
  nb::list pairs;
  for (std::size_t i = 0; i < loaded.values.size(); ++i) {
    pairs.append(
        nb::make_tuple(std::move(loaded.records[i]), ToPython(std::move(loaded.values[i]))));
  }
  return pairs;
}

Model ModelOf(std::shared_ptr<ByteSource> source) { return {{{std::move(source)}}}; }

std::string_view ViewOf(const Bytes& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

void BindModel(nb::module_& module) {
  using nb::arg;
  nb::class_<Model>(module, "Model")
      .def_static(
          "from_path",
          [](const fs::path& path, const std::optional<fs::path>& program, bool find_program) {
            return Run([&] { return OpenModel(path, {program, find_program}); });
          },
          arg(), arg().none(), arg())
      .def_static(
          "from_memory", [](const Bytes& bytes) { return ModelOf(OpenMemory(ViewOf(bytes))); },
          nb::keep_alive<0, 1>())
      .def_static("from_descriptor",
                  [](int descriptor, const fs::path& name) {
                    return ModelOf(ValueOrRaise(OpenDescriptor(descriptor, name)));
                  })
      .def_static(
          "from_stream",
          [](nb::handle fill) { return ModelOf(std::make_shared<PythonStream>("<stream>", fill)); },
          nb::keep_alive<0, 1>())
      .def("expect_from_path",
           [](Model& self, const fs::path& program) {
             self.parts.at(0).expected = Run([&] { return ReadProgram(program); });
             self.program = program;
           })
      .def("expect_from_memory",
           [](Model& self, const Bytes& program) {
             self.parts.at(0).expected = Run([&] { return ParseProgram(ViewOf(program)); });
             self.program = "the program";
           })
      .def_ro("warnings", &Model::warnings)
      .def("index", [](const Model& self) { return Run([&] { return BuildIndex(self); }); })
      .def("load", LoadFor<Model>, arg().none(), arg(), arg(), arg(), arg().none());
}

void BindRecord(nb::module_& module) {
  using nb::arg;
  nb::class_<Record>(module, "Record")
      .def_prop_ro("name",
                   [](const Record& self) { return self.name ? ToStr(*self.name) : nb::none(); })
      .def_prop_ro("kind", [](const Record& self) { return NameOf(self.kind); })
      .def_prop_ro("dtype", [](const Record& self) { return NameOf(self.dtype); })
      .def_prop_ro(
          "shape",
          [](const Record& self) { return std::vector(self.shape.begin(), self.shape.end()); })
      .def_ro("nbytes", &Record::bytes)
      .def("describe", Describe)
      .def("rows", [](const Record& self, std::int64_t begin,
                      std::int64_t end) { return ValueOrRaise(SliceRows(self, begin, end)); })
      .def("load", LoadFor<Record>, arg().none(), arg(), arg(), arg(), arg().none());
}

}  // namespace

void BindLoading(nb::module_& module) {
  BindModel(module);
  BindRecord(module);
}

}  // namespace loadcombine::python
