// Loading, with the GIL released.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "python/native/bindings.h"
#include "python/native/reporter.h"

namespace loadcombine::python {
namespace {

void MakeOptions(LoadOptions* self, const CUDAContext* gpu, bool fp16, int mode, bool verify,
                 std::optional<bool> exact_vocab, std::size_t threads) {
  new (self) LoadOptions{.device = gpu != nullptr ? Device(*gpu) : Device(),
                         .fp16 = fp16 ? Fp16::kFloating : Fp16::kOff,
                         .mode = static_cast<LoadMode>(mode),
                         .check_sums = verify,
                         .threads = threads};
  if (exact_vocab) self->vocab_mode = *exact_vocab ? VocabMode::kByteExact : VocabMode::kNfd;
}

void MakeSelection(Selection* self, const std::optional<std::vector<nb::bytes>>& only, int rank,
                   int ranks, const std::vector<std::pair<nb::bytes, std::optional<int>>>& rules) {
  new (self) Selection{.sharding = {rank, ranks}};
  if (only) {
    self->only.emplace();
    for (const nb::bytes& pattern : *only) self->only->push_back(FromBytes(pattern));
  }
  for (const auto& [pattern, axis] : rules)
    self->sharding.rules.push_back({FromBytes(pattern), axis});
}

void WarnOfOverflows(const Loaded& loaded) {
  if (loaded.overflows == 0) return;
  nb::module_::import_("loadcombine._errors")
      .attr("warn_of_overflows")(ToStr(loaded.records[0].source->name()), loaded.overflows);
}

nb::list LoadModel(const Model& model, LoadOptions options, const Selection& selection,
                   nb::handle progress) {
  options.selection = selection;
  options.progress = Reporter(progress);
  Loaded loaded = Run([&] { return Load(model, options); });
  WarnOfOverflows(loaded);
  nb::list pairs;
  for (std::size_t i = 0; i < loaded.values.size(); ++i) {
    pairs.append(
        nb::make_tuple(std::move(loaded.records[i]), ToPython(std::move(loaded.values[i]))));
  }
  return pairs;
}

nb::object LoadRecord(const Model& model, const Record& record, LoadOptions options) {
  options.progress = Reporter(nb::none());
  Loaded loaded = Run([&] { return LoadRecords({record}, options, model.limits); });
  WarnOfOverflows(loaded);
  return ToPython(std::move(loaded.values[0]));
}

Record Sliced(const Record& record,
              const std::vector<std::tuple<std::int64_t, std::int64_t, std::int64_t>>& triples) {
  std::vector<Range> ranges;
  for (const auto& [begin, end, step] : triples) ranges.push_back({begin, end, step});
  return ValueOrRaise(Slice(record, ranges));
}

}  // namespace

void BindLoading(nb::module_& module, nb::class_<Model> model) {
  using nb::arg;
  nb::class_<LoadOptions>(module, "Options")
      .def("__init__", MakeOptions, arg().none(), arg(), arg(), arg(), arg().none(), arg());
  nb::class_<Selection>(module, "Selection")
      .def("__init__", MakeSelection, arg().none(), arg(), arg(), arg())
      .def("apply", [](const Selection& self, std::vector<Record> records) {
        return ValueOrRaise(Select(std::move(records), self));
      });
  model.def("load", LoadModel, arg(), arg(), arg().none()).def("load_record", LoadRecord);
  nb::class_<Record>(module, "Record")
      .def_prop_ro("key", [](const Record& self) { return ToStr(KeyOf(self)); })
      .def_prop_ro("kind", [](const Record& self) { return NameOf(self.kind); })
      .def_prop_ro("dtype", [](const Record& self) { return NameOf(self.dtype); })
      .def_prop_ro(
          "shape",
          [](const Record& self) { return std::vector(self.shape.begin(), self.shape.end()); })
      .def_prop_ro("nbytes", LoadedBytes)
      .def_prop_ro("is_in_stream", [](const Record& self) { return !self.source->size(); })
      .def("describe", Describe)
      .def("sliced", Sliced);
}

}  // namespace loadcombine::python
